// The operators that map each string to another, or to a truth value.
#include <unicase.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <unordered_set>

#include "core/error.hpp"
#include "core/strided.hpp"
#include "ops/families.hpp"
#include "ops/text/pattern.hpp"

namespace tinfer {
namespace {

/// The rough work for one string, in the thread pool's units.
constexpr int64_t kStringCost = 64;

class StringConcat final : public Op {
 public:
  std::string_view name() const override { return "StringConcat"; }

  void rules(Rules& r) const override {
    const auto [a, b] = r.inputs<2>();
    const Term y = r.output();
    for (const Term& term : {a, b, y}) r.equal(term.dtype, DType::string);
    r.given(a.shape, b.shape, [&](const Dims& left, const Dims& right) { r.equal(y.shape, r.broadcast(left, right)); });
  }

  void eval(Context& c) const override {
    const auto* a = c.input(0).data<std::string>();
    const auto* b = c.input(1).data<std::string>();
    auto* y = c.output().data<std::string>();
    const Shape& shape = c.output().shape();
    const StridedWalk walk(
        shape, {broadcast_strides(c.input(0).shape(), shape), broadcast_strides(c.input(1).shape(), shape)});
    c.pool().for_ranges(walk.size(), kStringCost, [&](int64_t begin, int64_t end, Scratch&) {
      walk.for_each_run(begin, end, [&](const StridedWalk::Run& run) {
        for (int64_t i = 0; i < run.count; ++i) {
          y[run.position + i] =
              a[run.offsets[0] + i * walk.inner_stride(0)] + b[run.offsets[1] + i * walk.inner_stride(1)];
        }
      });
    });
  }
};

class RegexFullMatch final : public Op {
 public:
  explicit RegexFullMatch(const Attributes& attributes)
      : pattern_(compile_pattern(attributes.get<std::string>("pattern", ""))) {}

  std::string_view name() const override { return "RegexFullMatch"; }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    r.equal(x.dtype, DType::string);
    r.equal(r.output().dtype, DType::boolean);
    r.equal(r.output().shape, x.shape);
  }

  // On one thread: those that share a pattern contend for its lock.
  void eval(Context& c) const override {
    std::ranges::transform(c.input(0).values<std::string>(), c.output().data<bool>(),
                           [&](const std::string& text) { return RE2::FullMatch(text, *pattern_); });
  }

 private:
  Pattern pattern_;
};

/// Cases follow Unicode's rules for the language of the attribute 'locale', whichever locales the system has.
class StringNormalizer final : public Op {
 public:
  explicit StringNormalizer(const Attributes& attributes)
      : change_(attributes.choice<Case>("case_change_action", {"NONE", "LOWER", "UPPER"})),
        compared_as_(attributes.get<bool>("is_case_sensitive", false) ? Case::same : Case::lower),
        language_(attributes.get<std::string>("locale", "")) {
    language_.resize(std::min(language_.size(), language_.find_first_of("_-.")));
    for (const std::string& word : attributes.get<Strings>("stopwords", {}))
      stopwords_.insert(in_case(word, compared_as_));
  }

  std::string_view name() const override { return "StringNormalizer"; }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    const Term y = r.output();
    for (const Term& term : {x, y}) r.equal(term.dtype, DType::string);
    r.equal(y.rank, x.rank);
    r.given(x.rank, [&](int rank) {
      require(rank == 1 || rank == 2, "the input has rank {}, expected 1 or 2", rank);
      for (const Term& term : {x, y}) {
        if (rank == 2) r.equal(term.shape[0], 1);
      }
    });
    if (stopwords_.empty()) r.equal(y.shape, x.shape);
  }

  void eval(Context& c) const override {
    std::vector<const std::string*> kept;
    for (const std::string& text : c.input(0).values<std::string>()) {
      if (stopwords_.empty() || !stopwords_.contains(in_case(text, compared_as_))) kept.push_back(&text);
    }
    Shape shape = c.input(0).shape();
    shape[-1] = std::max<int64_t>(std::ssize(kept), 1);
    auto* y = c.allocate(0, shape).data<std::string>();
    y->clear();
    c.pool().for_ranges(std::ssize(kept), kStringCost, [&](int64_t begin, int64_t end, Scratch&) {
      for (int64_t index = begin; index < end; ++index) y[index] = in_case(*kept[index], change_);
    });
  }

 private:
  enum class Case : uint8_t { same, lower, upper };

  std::string in_case(std::string text, Case wanted) const {
    if (wanted == Case::same) return text;
    // Most text needs no tables. Only the Turkic languages treat an ASCII letter differently.
    if (language_ != "tr" && language_ != "az" && std::ranges::all_of(text, [](uint8_t byte) { return byte < 128; })) {
      const char first = wanted == Case::lower ? 'A' : 'a';
      for (char& letter : text) letter = static_cast<char>(letter ^ (letter >= first && letter < first + 26 ? 32 : 0));
      return text;
    }
    size_t length = 0;
    const auto map = wanted == Case::lower ? u8_tolower : u8_toupper;
    const std::unique_ptr<uint8_t, void (*)(void*)> mapped(
        map(reinterpret_cast<const uint8_t*>(text.data()), text.size(), language_.c_str(), nullptr, nullptr, &length),
        std::free);
    if (!mapped) throw std::bad_alloc();
    return {reinterpret_cast<const char*>(mapped.get()), length};
  }

  Case change_;
  Case compared_as_;
  std::string language_;
  std::unordered_set<std::string> stopwords_;
};

}  // namespace

Pattern compile_pattern(const std::string& expression, bool longest_match) {
  RE2::Options options(RE2::Quiet);
  options.set_longest_match(longest_match);
  Pattern pattern = std::make_shared<const RE2>(expression, options);
  require(pattern->ok(), "'{}' is not a valid regular expression: {}", expression, pattern->error());
  return pattern;
}

void register_strings(Registry& registry) {
  registry.add<RegexFullMatch>("RegexFullMatch");
  registry.add<StringConcat>("StringConcat");
  registry.add<StringNormalizer>("StringNormalizer");
}

}  // namespace tinfer
