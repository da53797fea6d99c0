// The operators that look categories up, or fill in missing values.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "ops/families.hpp"
#include "ops/ml/key_index.hpp"

namespace tinfer {
namespace {

/// A function from keys to values, with a value for all other keys.
class LabelTable {
 public:
  LabelTable(const Tensor& keys, const Tensor& values, const Tensor& fallback)
      : keys_(keys), values_(values.dtype(), {values.size() + 1}) {
    require(keys.size() == values.size(), "there are {} keys but {} values", keys.size(), values.size());
    require(fallback.size() == 1, "the default is {}, expected one element", fallback);
    Tensor::view(to(), values.shape(), values_.raw()).assign(values);
    Tensor::view(to(), {}, values_.raw() + values.bytes()).assign(fallback.cast(to()));
  }

  DType from() const { return keys_.keys().dtype(); }
  DType to() const { return values_.dtype(); }

  void apply(const Tensor& x, Tensor& y, ThreadPool& pool) const {
    dispatch_size(to(), [&]<class T>() {
      const T* values = reinterpret_cast<const T*>(values_.raw());
      T* next = reinterpret_cast<T*>(y.raw());
      for (const uint32_t position : keys_.find(x, pool)) *next++ = values[position];
    });
  }

 private:
  KeyIndex keys_;
  Tensor values_;
};

/// Applies the one of its tables whose keys have the dtype of the input.
class LabelEncoder final : public Op {
 public:
  explicit LabelEncoder(std::vector<LabelTable> tables) : tables_(std::move(tables)) {}

  std::string_view name() const override { return "LabelEncoder"; }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    if (tables_.size() == 1) r.equal(x.dtype, tables_[0].from());
    r.given(x.dtype, [&](DType dtype) { r.equal(r.output().dtype, table_for(dtype).to()); });
    r.equal(r.output().shape, x.shape);
  }

  void eval(Context& c) const override { table_for(c.input(0).dtype()).apply(c.input(0), c.output(), c.pool()); }

 private:
  const LabelTable& table_for(DType dtype) const {
    const auto table = std::ranges::find(tables_, dtype, &LabelTable::from);
    require(table != tables_.end(), "the input is {}, expected string or int64", dtype);
    return *table;
  }

  std::vector<LabelTable> tables_;
};

Tensor default_label(const Attributes& attributes, DType dtype) {
  // Exporters give defaults of other types too.
  const auto text = attributes.get<std::string>("default_string", "_Unused");
  const auto integer = attributes.get<int64_t>("default_int64", -1);
  const auto real = attributes.get<float>("default_float", -0.0f);
  if (const auto tensor = attributes.find<Tensor>("default_tensor")) return *tensor;
  if (dtype == DType::string) return Tensor::scalar(text);
  return kFloats.contains(dtype) ? Tensor::scalar(real) : Tensor::scalar(integer);
}

LabelTable label_table(const Attributes& attributes, const Tensor& keys, const Tensor& values) {
  return {keys, values, default_label(attributes, values.dtype())};
}

OpPtr make_two_way_encoder(const Attributes& attributes, const Strings& names, const Ints& numbers) {
  return make_op<LabelEncoder>(std::vector{label_table(attributes, Tensor::of(names), Tensor::of(numbers)),
                                           label_table(attributes, Tensor::of(numbers), Tensor::of(names))});
}

OpPtr make_category_mapper(const Attributes& attributes) {
  return make_two_way_encoder(attributes, attributes.get<Strings>("cats_strings"), attributes.get<Ints>("cats_int64s"));
}

Tensor label_list(const Attributes& attributes, const std::string& role) {
  if (const auto tensor = attributes.find<Tensor>(role + "_tensor")) return *tensor;
  if (const auto floats = attributes.find<Floats>(role + "_floats")) return Tensor::of(*floats);
  return strings_or_ints(attributes, role + "_strings", role + "_int64s");
}

OpPtr make_label_encoder(const Attributes& attributes) {
  if (const auto classes = attributes.find<Strings>("classes_strings")) {  // The form of the first opset.
    Ints positions(classes->size());
    std::iota(positions.begin(), positions.end(), 0);
    return make_two_way_encoder(attributes, *classes, positions);
  }
  return make_op<LabelEncoder>(
      std::vector{label_table(attributes, label_list(attributes, "keys"), label_list(attributes, "values"))});
}

class OneHotEncoder final : public Op {
 public:
  explicit OneHotEncoder(const Attributes& attributes)
      : categories_(strings_or_ints(attributes, "cats_strings", "cats_int64s")),
        allows_unknown_(attributes.get<bool>("zeros", true)) {}

  std::string_view name() const override { return "OneHotEncoder"; }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    r.one_of(x.dtype, categories_.keys().dtype() == DType::string ? DTypeSet{DType::string} : kNumbers);
    r.equal(r.output().dtype, DType::float32);
    r.given(x.shape, [&](Dims shape) {
      shape.emplace_back(categories_.size());
      r.equal(r.output().shape, shape);
    });
  }

  void eval(Context& c) const override {
    const std::vector<uint32_t> positions = categories_.find(c.input(0), c.pool());
    const int64_t width = categories_.size();
    float* y = c.output().data<float>();
    c.pool().for_ranges(std::ssize(positions), width, [&](int64_t begin, int64_t end, Scratch&) {
      std::fill(y + begin * width, y + end * width, 0.0f);
      for (int64_t index = begin; index < end; ++index) {
        const bool known = positions[index] < width;
        require(known || allows_unknown_, "element {} is in none of the {} categories", index, width);
        if (known) y[index * width + positions[index]] = 1;
      }
    });
  }

 private:
  KeyIndex categories_;
  bool allows_unknown_;
};

/// Replaces one value by that of its column, or by one for all columns.
class Imputer final : public Op {
 public:
  explicit Imputer(const Attributes& attributes) {
    const auto floats = attributes.get<Floats>("imputed_value_floats", {});
    const auto ints = attributes.get<Ints>("imputed_value_int64s", {});
    require(floats.empty() != ints.empty(), "expected either 'imputed_value_floats' or 'imputed_value_int64s'");
    const auto real = attributes.get<float>("replaced_value_float", 0);
    const auto integer = attributes.get<int64_t>("replaced_value_int64", 0);
    missing_ = ints.empty() ? Tensor::scalar(real) : Tensor::scalar(integer);
    substitutes_ = ints.empty() ? Tensor::of(floats) : Tensor::of(ints);
  }

  std::string_view name() const override { return "Imputer"; }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    r.one_of(x.dtype, substitutes_.dtype() == DType::float32 ? kNativeFloats : kIndices);
    if (substitutes_.size() > 1) r.equal(x.shape[-1], substitutes_.size());
    r.alike(r.output(), x);
  }

  void eval(Context& c) const override {
    const Tensor& x = c.input(0);
    const Tensor substitutes = substitutes_.cast(x.dtype());
    const int64_t width = substitutes.size();
    dispatch<float, double, int32_t, int64_t>(x.dtype(), [&]<class T>() {
      c.pool().for_ranges(x.size() / width, width, [&](int64_t begin, int64_t end, Scratch&) {
        impute(x.data<T>() + begin * width, end - begin, missing_.item<T>(), substitutes.values<T>(),
               c.output().data<T>() + begin * width);
      });
    });
  }

 private:
  template <class T>
  static void impute(const T* x, int64_t rows, T missing, std::span<const T> substitutes, T* y) {
    // Both answers are computed, so that the loops have no branch and are vectorised.
    const bool is_nan = std::isnan(missing);
    const auto replace = [=](T value, T substitute) {
      const T unless_nan = std::isnan(value) ? substitute : value;
      const T unless_equal = value == missing ? substitute : value;
      return is_nan ? unless_nan : unless_equal;
    };
    const int64_t width = std::ssize(substitutes);
    if (width == 1) {
      std::transform(x, x + rows, y, [&, substitute = substitutes[0]](T value) { return replace(value, substitute); });
      return;
    }
    for (int64_t row = 0; row < rows; ++row, x += width)
      y = std::transform(x, x + width, substitutes.data(), y, replace);
  }

  Tensor missing_;
  Tensor substitutes_;
};

}  // namespace

void register_encoders(Registry& registry) {
  registry.add<Imputer>("Imputer");
  registry.add("CategoryMapper", make_category_mapper);
  registry.add("LabelEncoder", make_label_encoder);
  registry.add<OneHotEncoder>("OneHotEncoder");
}

}  // namespace tinfer
