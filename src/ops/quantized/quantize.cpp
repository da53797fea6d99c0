// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "kernels/axis.hpp"
#include "ops/families.hpp"
#include "ops/quantized/codes.hpp"
#include "ops/quantized/linear_quantization.hpp"

namespace tinfer {
namespace {

/// The types that the SIMD kernels take.
constexpr DTypeSet kSmallCodes = kByteCodes | kTinyIntegers;
constexpr DTypeSet kIntegerCodes = kSmallCodes | DTypeSet{DType::int16, DType::uint16};
constexpr DTypeSet kCodes =
    kIntegerCodes | kFloat8Codes | DTypeSet{DType::float4_e2m1fn, DType::float6_e2m3fn, DType::float6_e3m2fn};
constexpr DTypeSet kScaleTypes = kQuantizedReals | DTypeSet{DType::float8_e8m0fnu};

void store_floats(const float* values, int64_t first, int64_t count, Tensor& y, const ConvertOptions& options = {}) {
  convert(DType::float32, reinterpret_cast<const std::byte*>(values), y.dtype(), y.raw() + first * size_of(y.dtype()),
          count, options);
}

/// Which scale and zero point each element has: one for the tensor, one for each index of an axis, or one for each
/// block along it.
class Granularity {
 public:
  explicit Granularity(const Attributes& attributes)
      : axis_(attributes.get<int64_t>("axis", 1)), block_(attributes.get<int64_t>("block_size", 0)) {
    require(block_ >= 0, "the attribute 'block_size' is {}, expected no negative number", block_);
  }

  int64_t axis() const { return axis_; }
  int64_t block_size() const { return block_; }

  void relate(Rules& r, Term x, Term scale, Term zero) const {
    r.equal(r.output().shape, x.shape);
    r.given(scale.shape, zero.shape, [&](const Dims& a, const Dims& b) {
      a.size() <= 1 && b.size() <= 1 ? r.equal(product(a), product(b)) : r.equal(zero.shape, scale.shape);
    });
    r.given(x.shape, scale.shape, [&](const Dims& shape, const Dims& scales) {
      if (scales.size() <= 1 && product(scales).is(1)) return;
      if (scales.size() == 1 && !scales[0].is_constant()) return r.defer();
      const int axis = normalize_axis(axis_, std::ssize(shape));
      if (block_ == 0) return r.equal(scale.shape, {x.shape[axis]});
      Dims blocks = shape;
      blocks[axis] = ceil_div(shape[axis], Dim(block_));
      r.equal(scale.shape, blocks);
    });
  }

  /// Covers the first input with short runs. The next two inputs are the scales and the optional zero points.
  void for_each_run(Context& c, FunctionRef<void(int64_t first, int64_t count, kernels::Affine, Scratch&)> body) const {
    constexpr int64_t kLongestRun = 4096;
    static constexpr float kNoZeros[kLongestRun] = {};
    const Tensor& x = c.input(0);
    const int64_t parameters = c.input(1).size();
    Scratch& shared = c.pool().scratch();
    const Scratch::Frame frame(shared);
    const float* scales = elements_as<float>(c.input(1), 0, parameters, shared);
    const float* zeros = c.has_input(2) ? elements_as<float>(c.input(2), 0, parameters, shared) : nullptr;
    const auto view = parameters == 1 ? kernels::AxisView{.inner = x.size()}
                                      : kernels::AxisView::of(x.shape(), normalize_axis(axis_, x.rank()));
    const int64_t block = parameters == 1 ? 0 : block_;
    c.pool().for_ranges(x.size(), 1, [&](int64_t first, int64_t end, Scratch& scratch) {
      while (first < end) {
        const Scratch::Frame run_frame(scratch);
        const Stretch stretch = stretch_from(first, view, block);
        const int64_t count = std::min({stretch.count, end - first, kLongestRun});
        body(first, count,
             {.scales = scales + stretch.parameter,
              .zeros = zeros ? zeros + stretch.parameter : kNoZeros,
              .varies = stretch.varies},
             scratch);
        first += count;
      }
    });
  }

 private:
  /// Elements that share a parameter, or that have consecutive ones.
  struct Stretch {
    int64_t parameter;
    int64_t count;
    bool varies;
  };

  static Stretch stretch_from(int64_t element, kernels::AxisView view, int64_t block) {
    const int64_t inner = element % view.inner;
    const int64_t index = element / view.inner % view.length;
    const bool is_last_axis = view.inner == 1;
    if (block == 0)
      return {
          .parameter = index, .count = is_last_axis ? view.length - index : view.inner - inner, .varies = is_last_axis};
    const int64_t outer = element / view.inner / view.length;
    return {.parameter = (outer * ceil_div(view.length, block) + index / block) * view.inner + inner,
            .count = is_last_axis ? std::min(block - index % block, view.length - index) : view.inner - inner,
            .varies = !is_last_axis};
  }

  int64_t axis_;
  int64_t block_;
};

class QuantizeLinear final : public LinearQuantization {
 public:
  explicit QuantizeLinear(const Attributes& attributes)
      : granularity_(attributes),
        dtype_(attributes.find<DType>("output_dtype")),
        precision_(attributes.find<DType>("precision")),
        saturate_(attributes.get<bool>("saturate", true)) {}

  std::string_view name() const override { return "QuantizeLinear"; }
  int64_t axis() const override { return granularity_.axis(); }
  int64_t block_size() const override { return granularity_.block_size(); }
  bool has_half_precision() const override { return precision_ && kHalfFloats.contains(*precision_); }

  void rules(Rules& r) const override {
    const auto [x, scale, zero] = r.inputs<3>(2);
    const Term y = r.output();
    r.one_of(x.dtype, kQuantizedReals | DTypeSet{DType::int32});
    r.one_of(scale.dtype, kScaleTypes | DTypeSet{DType::int32});
    if (dtype_ || !zero) r.equal(y.dtype, dtype_.value_or(DType::uint8));
    r.equal(y.dtype, zero.dtype);
    r.one_of(y.dtype, kCodes);
    granularity_.relate(r, x, scale, zero);
  }

  void eval(Context& c) const override {
    Tensor& y = c.output();
    const DType precision = precision_.value_or(c.input(1).dtype());
    const bool has_kernel = kSmallCodes.contains(y.dtype()) && !kHalfFloats.contains(precision);
    granularity_.for_each_run(c, [&](int64_t first, int64_t count, kernels::Affine affine, Scratch& scratch) {
      const float* x = elements_as<float>(c.input(0), first, count, scratch);
      if (has_kernel) return kernels::quantize(x, count, affine, code_range(y.dtype()), codes_of(y) + first);
      float* values = scratch.take<float>(count);
      divide(x, count, affine, precision, values, scratch);
      if (kIntegerCodes.contains(y.dtype())) {
        round_and_shift(values, count, affine, code_range(y.dtype()));
      } else if (c.has_input(2)) {
        for (int64_t i = 0; i < count; ++i) values[i] += affine.zeros[affine.varies ? i : 0];
      }
      store_floats(values, first, count, y, {.saturate = saturate_});
    });
  }

 private:
  /// A half-float precision rounds both operands and the quotient.
  static void divide(const float* x, int64_t count, kernels::Affine affine, DType precision, float* quotients,
                     Scratch& scratch) {
    const auto rounded = [&](const float* values, int64_t size) {
      if (!kHalfFloats.contains(precision)) return values;
      Tensor narrow = Tensor::view(precision, {size}, scratch.take<uint16_t>(size));
      store_floats(values, 0, size, narrow);
      return elements_as<float>(narrow, 0, size, scratch);
    };
    x = rounded(x, count);
    const float* scales = rounded(affine.scales, affine.varies ? count : 1);
    for (int64_t i = 0; i < count; ++i) quotients[i] = x[i] / scales[affine.varies ? i : 0];
    if (kHalfFloats.contains(precision)) std::copy_n(rounded(quotients, count), count, quotients);
  }

  static void round_and_shift(float* values, int64_t count, kernels::Affine affine, kernels::CodeRange range) {
    const auto low = static_cast<float>(range.low);
    const auto high = static_cast<float>(range.high);
    for (int64_t i = 0; i < count; ++i) {
      values[i] = std::min(high, std::max(low, std::rint(values[i]) + affine.zeros[affine.varies ? i : 0]));
    }
  }

  Granularity granularity_;
  std::optional<DType> dtype_;
  std::optional<DType> precision_;
  bool saturate_;
};

class DequantizeLinear final : public LinearQuantization {
 public:
  explicit DequantizeLinear(const Attributes& attributes)
      : granularity_(attributes),
        dtype_(attributes.find<DType>("output_dtype")),
        may_round_operand_(attributes.get<bool>("may_round_operand", false)) {}

  std::string_view name() const override { return "DequantizeLinear"; }
  bool may_round_operand() const override { return may_round_operand_; }
  int64_t axis() const override { return granularity_.axis(); }
  int64_t block_size() const override { return granularity_.block_size(); }

  void rules(Rules& r) const override {
    const auto [x, scale, zero] = r.inputs<3>(2);
    const Term y = r.output();
    r.one_of(x.dtype, kCodes | DTypeSet{DType::int32});
    r.one_of(scale.dtype, kScaleTypes);
    r.equal(zero.dtype, x.dtype);
    dtype_ ? r.equal(y.dtype, *dtype_) : r.equal(y.dtype, scale.dtype);
    r.one_of(y.dtype, kQuantizedReals);
    granularity_.relate(r, x, scale, zero);
  }

  void eval(Context& c) const override {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    const bool is_narrow = y.dtype() != DType::float32;
    granularity_.for_each_run(c, [&](int64_t first, int64_t count, kernels::Affine affine, Scratch& scratch) {
      float* values = is_narrow ? scratch.take<float>(count) : y.data<float>() + first;
      if (kSmallCodes.contains(x.dtype())) {
        kernels::dequantize(codes_of(x) + first, count, affine, code_range(x.dtype()), values);
      } else {
        const float* codes = elements_as<float>(x, first, count, scratch);
        const int64_t step = affine.varies ? 1 : 0;
        for (int64_t i = 0; i < count; ++i) values[i] = (codes[i] - affine.zeros[i * step]) * affine.scales[i * step];
      }
      if (is_narrow) store_floats(values, first, count, y);
    });
  }

 private:
  Granularity granularity_;
  std::optional<DType> dtype_;
  bool may_round_operand_;
};

class DynamicQuantizeLinear final : public Op {
 public:
  std::string_view name() const override { return "DynamicQuantizeLinear"; }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    const auto [y, scale, zero] = r.outputs<3>();
    for (const Term& term : {x, scale}) r.equal(term.dtype, DType::float32);
    for (const Term& term : {y, zero}) r.equal(term.dtype, DType::uint8);
    for (const Term& term : {scale, zero}) r.equal(term.rank, 0);
    r.equal(y.shape, x.shape);
  }

  void eval(Context& c) const override {
    const Tensor& x = c.input(0);
    const CodeScale found = quantize_over_range(x.data<float>(), x.size(), codes_of(c.output()), c.pool());
    if (c.has_output(1)) *c.output(1).data<float>() = found.scale;
    if (c.has_output(2)) *c.output(2).data<uint8_t>() = static_cast<uint8_t>(found.zero);
  }
};

kernels::Extremes shared_extremes(const float* x, int64_t count, ThreadPool& pool) {
  constexpr int64_t kChunk = 4096;
  const int64_t chunks = ceil_div(count, kChunk);
  const Scratch::Frame frame(pool.scratch());
  auto* found = pool.scratch().take<kernels::Extremes>(chunks);
  pool.for_ranges(chunks, kChunk, [&](int64_t begin, int64_t end, Scratch&) {
    for (int64_t i = begin; i < end; ++i) {
      found[i] = kernels::find_extremes(x + i * kChunk, std::min(kChunk, count - i * kChunk));
    }
  });
  kernels::Extremes all;
  for (const kernels::Extremes& part : std::span(found, chunks)) {
    all = {.low = std::min(all.low, part.low), .high = std::max(all.high, part.high)};
  }
  return all;
}

}  // namespace

CodeScale scale_over_range(float low, float high) {
  constexpr float kHighest = 255;
  const float scale = (high == low ? 1 : high - low) / kHighest;
  const float zero = std::rint(std::min(kHighest, std::max(0.0f, -low / scale)));
  return {.dtype = DType::uint8, .scale = scale, .zero = static_cast<int32_t>(zero)};
}

CodeScale quantize_over_range(const float* x, int64_t count, uint8_t* codes, ThreadPool& pool) {
  const auto [low, high] = shared_extremes(x, count, pool);
  const CodeScale scale = scale_over_range(low, high);
  pool.for_ranges(count, 1,
                  [&](int64_t begin, int64_t end, Scratch&) { scale.quantize(x + begin, end - begin, codes + begin); });
  return scale;
}

void register_quantize(Registry& registry) {
  registry.add<QuantizeLinear>("QuantizeLinear");
  registry.add<DequantizeLinear>("DequantizeLinear");
  registry.add<DynamicQuantizeLinear>("DynamicQuantizeLinear");
}

}  // namespace tinfer
