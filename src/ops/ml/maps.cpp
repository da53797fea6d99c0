// The operators between maps and tensors.
#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "ops/families.hpp"
#include "ops/ml/key_index.hpp"

namespace tinfer {
namespace {

Term map_input(Rules& r) {
  const auto [x] = r.inputs<1>();
  require(x.fact().kind == Value::Kind::map || x.fact().dtype == DType::undefined, "expected a map, got {}", x.fact());
  return x;
}

/// Writes each of `values` at its position in `y`, if it has one, and `rest` everywhere else.
void scatter_entries(const Tensor& values, const std::vector<uint32_t>& positions, const Tensor& rest, Tensor& y) {
  const Tensor converted = values.cast(y.dtype());
  dispatch_size(y.dtype(), [&]<class T>() {
    const T* from = reinterpret_cast<const T*>(converted.raw());
    T* to = reinterpret_cast<T*>(y.raw());
    std::fill_n(to, y.size(), *reinterpret_cast<const T*>(rest.raw()));
    for (size_t index = 0; index < positions.size(); ++index) {
      if (positions[index] < y.size()) to[positions[index]] = from[index];
    }
  });
}

class DictVectorizer final : public Op {
 public:
  explicit DictVectorizer(const Attributes& attributes)
      : vocabulary_(strings_or_ints(attributes, "string_vocabulary", "int64_vocabulary")) {}

  std::string_view name() const override { return "DictVectorizer"; }

  void rules(Rules& r) const override {
    r.equal(r.output().dtype, map_input(r).dtype);
    r.equal(r.output().shape, {1, vocabulary_.size()});
  }

  void eval(Context& c) const override {
    const Value& map = c.value(0);
    const auto positions =
        map.map_keys().size() > 0 ? vocabulary_.find(map.map_keys(), c.pool()) : std::vector<uint32_t>();
    scatter_entries(map.map_values(), positions, Tensor::zeros(c.output().dtype(), {}), c.output());
  }

 private:
  KeyIndex vocabulary_;
};

/// The values in the order of their keys: one after another, or in the sparse form each at its key.
class CastMap final : public Op {
 public:
  explicit CastMap(const Attributes& attributes)
      : dtype_(kTargets[attributes.choice<int>("cast_to", {"TO_FLOAT", "TO_INT64", "TO_STRING"})]),
        sparse_(attributes.choice<bool>("map_form", {"DENSE", "SPARSE"})),
        width_(attributes.get<int64_t>("max_map", 1)) {
    require(!sparse_ || (width_ > 0 && width_ <= INT32_MAX), "the attribute 'max_map' is {}", width_);
  }

  std::string_view name() const override { return "CastMap"; }

  void rules(Rules& r) const override {
    map_input(r);
    const Term y = r.output();
    r.equal(y.dtype, dtype_);
    r.equal(y.rank, 2);
    r.equal(y.shape[0], 1);
    if (sparse_) r.equal(y.shape[1], width_);
  }

  void eval(Context& c) const override {
    const Ints keys = c.value(0).map_keys().to_vector<int64_t>();
    Ints sorted = keys;
    std::ranges::sort(sorted);
    std::vector<uint32_t> positions;
    for (const int64_t key : keys) {
      require(!sparse_ || key >= 0, "the map has the negative key {}", key);
      positions.push_back(sparse_ ? std::min(key, width_) : std::ranges::lower_bound(sorted, key) - sorted.begin());
    }
    scatter_entries(c.value(0).map_values(), positions, Tensor::scalar<int64_t>(0).cast(dtype_),
                    c.allocate(0, {1, sparse_ ? width_ : std::ssize(keys)}));
  }

 private:
  static constexpr DType kTargets[] = {DType::float32, DType::int64, DType::string};

  DType dtype_;
  bool sparse_;
  int64_t width_;
};

class ZipMap final : public Op {
 public:
  explicit ZipMap(const Attributes& attributes)
      : labels_(strings_or_ints(attributes, "classlabels_strings", "classlabels_int64s")) {}

  std::string_view name() const override { return "ZipMap"; }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    r.equal(x.dtype, DType::float32);
    r.matches(r.output(), {.kind = Value::Kind::sequence});
    r.given(x.shape, [&](const Dims& shape) {
      require(shape.size() == 1 || shape.size() == 2, "the scores have rank {}, expected 1 or 2", shape.size());
      r.equal(x.shape[-1], labels_.size());
      r.matches(r.output(), {.kind = Value::Kind::sequence, .length = shape.size() == 2 ? shape[0] : Dim(1)});
    });
  }

  // All the maps share the labels, and one copy of the scores.
  void eval(Context& c) const override {
    const auto scores = std::make_shared<const Tensor>(c.input(0).copy());
    const int64_t width = labels_.size();
    std::vector<Value> maps;
    maps.reserve(scores->size() / width);
    for (int64_t first = 0; first < scores->size(); first += width) {
      maps.push_back(Value::map(labels_, Tensor::view(DType::float32, {width}, scores->data<float>() + first, scores)));
    }
    c.set_output(0, Value::sequence(std::move(maps)));
  }

 private:
  Tensor labels_;
};

}  // namespace

void register_maps(Registry& registry) {
  registry.add<CastMap>("CastMap");
  registry.add<DictVectorizer>("DictVectorizer");
  registry.add<ZipMap>("ZipMap");
}

}  // namespace tinfer
