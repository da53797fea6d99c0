#include <algorithm>
#include <unordered_map>

#include "core/error.hpp"
#include "ops/families.hpp"
#include "ops/ml/key_index.hpp"

namespace tinfer {
namespace {

/// Counts the n-grams of each row that are in a pool. Tokens are looked up once, and the n-grams form a trie over them.
class TfIdfVectorizer final : public Op {
 public:
  explicit TfIdfVectorizer(const Attributes& attributes)
      : tokens_(strings_or_ints(attributes, "pool_strings", "pool_int64s")),
        mode_(attributes.choice<Mode>("mode", {"TF", "IDF", "TFIDF"})),
        shortest_(attributes.get<int64_t>("min_gram_length")),
        longest_(attributes.get<int64_t>("max_gram_length")),
        most_skipped_(attributes.get<int64_t>("max_skip_count")) {
    require(shortest_ > 0 && shortest_ <= longest_, "the n-grams have the lengths {} to {}", shortest_, longest_);
    require(most_skipped_ >= 0, "the attribute 'max_skip_count' is {}, expected no negative number", most_skipped_);
    const auto indexes = attributes.get<Ints>("ngram_indexes");
    for (const int64_t index : indexes) {
      require(index >= 0 && index < INT32_MAX, "an n-gram has the index {}", index);
      width_ = std::max(width_, index + 1);
    }
    auto weights = attributes.get<Floats>("weights", {});
    if (weights.empty() || mode_ == Mode::tf) weights.assign(indexes.size(), 1);
    require(weights.size() == indexes.size(), "there are {} weights for {} n-grams", weights.size(), indexes.size());
    build_trie(attributes.get<Ints>("ngram_counts"), indexes, weights);
  }

  std::string_view name() const override { return "TfIdfVectorizer"; }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    r.one_of(x.dtype, tokens_.keys().dtype() == DType::string ? DTypeSet{DType::string} : kIndices);
    r.equal(r.output().dtype, DType::float32);
    r.given(x.shape, [&](Dims shape) {
      require(shape.size() == 1 || shape.size() == 2, "the input has rank {}, expected 1 or 2", shape.size());
      shape.back() = width_;
      r.equal(r.output().shape, shape);
    });
  }

  void eval(Context& c) const override {
    const std::vector<uint32_t> tokens = tokens_.find(c.input(0), c.pool());
    const int64_t length = c.input(0).shape()[-1];
    float* y = c.output().data<float>();
    c.pool().for_ranges(c.output().size() / width_, width_ + 16 * length, [&](int64_t begin, int64_t end, Scratch&) {
      for (int64_t row = begin; row < end; ++row)
        count_row(std::span(tokens).subspan(row * length, length), y + row * width_);
    });
  }

 private:
  enum class Mode : uint8_t { tf, idf, tfidf };

  struct Gram {
    int64_t column = -1;  ///< None if it is not counted, such as one that only begins a longer n-gram.
    float weight = 0;
  };

  static uint64_t edge(uint32_t node, uint32_t token) { return uint64_t{node} << 32 | token; }

  // A token's position in the pool is also the trie's node for the n-gram of that token alone.
  void build_trie(Ints starts, const Ints& indexes, const Floats& weights) {
    ThreadPool pool;
    const std::vector<uint32_t> tokens = tokens_.find(tokens_.keys(), pool);
    starts.push_back(tokens_.size());
    require(starts[0] >= 0 && std::ranges::is_sorted(starts), "'ngram_counts' does not divide a pool of {}",
            tokens.size());
    grams_.resize(tokens.size() + 1);
    size_t gram = 0;
    for (int64_t n = 1; n < std::ssize(starts); ++n) {
      require((starts[n] - starts[n - 1]) % n == 0, "the pool ends within a {}-gram", n);
      for (int64_t first = starts[n - 1]; first < starts[n]; first += n, ++gram) {
        require(gram < indexes.size(), "the pool has more n-grams than the {} of 'ngram_indexes'", indexes.size());
        uint32_t node = tokens[first];
        for (int64_t i = 1; i < n; ++i) {
          node = edges_.try_emplace(edge(node, tokens[first + i]), grams_.size()).first->second;
          if (node == grams_.size()) grams_.emplace_back();
        }
        if (n >= shortest_ && n <= longest_) grams_[node] = {.column = indexes[gram], .weight = weights[gram]};
      }
    }
  }

  void count_row(std::span<const uint32_t> tokens, float* counts) const {
    std::fill_n(counts, width_, 0.0f);
    const auto count = [&](uint32_t node) {
      const auto [column, weight] = grams_[node];
      if (column >= 0) counts[column] = mode_ == Mode::idf ? weight : counts[column] + weight;
    };
    const int64_t length = std::ssize(tokens);
    for (int64_t first = 0; first < length; ++first) {
      if (tokens[first] == tokens_.size()) continue;
      count(tokens[first]);
      for (int64_t step = 1; step - 1 <= most_skipped_ && first + step < length; ++step) {
        uint32_t node = tokens[first];
        for (int64_t n = 1; n < longest_ && first + n * step < length; ++n) {
          const auto next = edges_.find(edge(node, tokens[first + n * step]));
          if (next == edges_.end()) break;
          node = next->second;
          count(node);
        }
      }
    }
  }

  KeyIndex tokens_;
  Mode mode_;
  int64_t shortest_;
  int64_t longest_;
  int64_t most_skipped_;
  int64_t width_ = 1;
  std::vector<Gram> grams_;  // For each node of the trie.
  std::unordered_map<uint64_t, uint32_t> edges_;
};

}  // namespace

void register_tfidf(Registry& registry) { registry.add<TfIdfVectorizer>("TfIdfVectorizer"); }

}  // namespace tinfer
