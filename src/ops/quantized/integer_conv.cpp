// ConvInteger and QLinearConv: the integer GEMM over the pixels of a channels-last copy of the image.

#include <algorithm>

#include "kernels/copy.hpp"
#include "ops/families.hpp"
#include "ops/quantized/integer_product.hpp"
#include "ops/spatial/conv.hpp"

namespace tinfer {
namespace {

/// The groups of a convolution as matrices. Narrow groups are bundled into one matrix with blocks on its diagonal, so
/// that they fill a vector. A depthwise convolution is one bundle, of which only the diagonal is kept.
struct GroupBundles {
  GroupBundles(const IntegerProduct::Weights& weights, int64_t groups)
      : group_inputs(weights.shape[1]),
        group_outputs(weights.shape[0] / groups),
        taps(weights.shape.product(2, weights.shape.rank())) {
    int64_t bundled = std::max<int64_t>(kernels::PackedBytes::kStripColumns / std::max<int64_t>(group_outputs, 1), 1);
    depthwise = group_inputs == 1 && group_outputs == 1 && groups >= kernels::PackedBytes::kStripColumns;
    if (depthwise) bundled = groups;
    while (groups % bundled != 0) --bundled;
    count = groups / bundled;
    inputs = bundled * group_inputs;
    layout = {.depth = taps * inputs, .columns = bundled * group_outputs, .is_signed = weights.dtype == DType::int8};
  }

  int64_t bytes() const {
    return depthwise ? taps * layout.columns * int64_t{sizeof(int32_t)} : count * layout.bytes();
  }

  bool depthwise;
  int64_t group_inputs;
  int64_t group_outputs;
  int64_t taps;
  int64_t count;
  int64_t inputs;  ///< The channels that one bundle reads.
  kernels::PackedBytes layout;
};

class IntegerConv final : public IntegerProduct {
 public:
  IntegerConv(bool scaled, const Attributes& attributes)
      : IntegerProduct(scaled, kByteCodes, kBias + 1), conv_(attributes) {}

  std::string_view name() const override { return scaled_ ? "QLinearConv" : "ConvInteger"; }
  std::string details() const override { return conv_.details(); }

  Dim flops(const Facts& inputs, const Facts& outputs) const override {
    return conv_.flops(
        {inputs[kX], packed_ ? Fact::tensor(packed_->dtype, {packed_->shape.begin(), packed_->shape.end()})
                             : inputs[input(kWeights)]},
        outputs);
  }

  OpPtr with_packed(const Weights& weights) const override {
    IntegerConv packed = *this;
    packed.packed_ = weights;
    return make_op<IntegerConv>(packed);
  }

  int64_t packed_bytes(const Weights& weights) const override { return GroupBundles(weights, conv_.groups).bytes(); }

  void pack(const Tensor& weights, const Value& zeros, uint8_t* packed, ThreadPool& pool) const override {
    const GroupBundles bundles({.dtype = weights.dtype(), .shape = weights.shape()}, conv_.groups);
    const int64_t columns = bundles.layout.columns;
    const Scratch::Frame frame(pool.scratch());
    const auto* zero = spread<int32_t>(zeros, {weights.shape()[0]}, pool.scratch());
    if (bundles.depthwise) {
      const auto* values = elements_as<int32_t>(weights, 0, weights.size(), pool.scratch());
      auto* centred = reinterpret_cast<int32_t*>(packed);
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t tap = 0; tap < bundles.taps; ++tap) centred[tap * columns + column] = *values++ - zero[column];
      }
      return;
    }
    auto* matrix = pool.scratch().take<uint8_t>(bundles.layout.depth * columns);
    const uint8_t* from = codes_of(weights);
    for (int64_t bundle = 0; bundle < bundles.count; ++bundle, zero += columns) {
      // Off the diagonal, a weight that equals its zero point adds nothing.
      for (int64_t k = 0; k < bundles.layout.depth; ++k) std::copy_n(zero, columns, matrix + k * columns);
      for (int64_t column = 0; column < columns; ++column) {
        const int64_t first = column / bundles.group_outputs * bundles.group_inputs;
        for (int64_t channel = first; channel < first + bundles.group_inputs; ++channel) {
          for (int64_t tap = 0; tap < bundles.taps; ++tap)
            matrix[(tap * bundles.inputs + channel) * columns + column] = *from++;
        }
      }
      kernels::pack_bytes(matrix, bundles.layout, packed + bundle * bundles.layout.bytes(), pool);
    }
  }

 private:
  void relate(Rules& r, Term x, Term weights, Term y) const override {
    conv_.relate_shapes(r, x, weights, r.input(input(kBias)), y);
    for (const Role single : {kXScale, kXZero}) {
      r.given(r.input(input(single)).shape, [&](const Dims& shape) { r.equal(product(shape), 1); });
    }
  }

  void multiply(Context& c, const Weights& weights, const uint8_t* packed) const override {
    Scratch& shared = c.pool().scratch();
    const Tensor& x = c.input(kX);
    Tensor& y = c.output();
    const ImageLayout in(DataFormat::nchw, x.shape());
    const ImageLayout out(DataFormat::nchw, y.shape());
    const kernels::Window window =
        conv_.geometry.window(x.shape(), weights.shape.slice(2, weights.shape.rank()), y.shape());
    Tensor pixels = Tensor::view(x.dtype(), {window.batch, in.pixels, in.channels}, shared.take<uint8_t>(x.size()));
    Tensor results = Tensor::view(y.dtype(), {window.batch, out.pixels, out.channels},
                                  shared.take<uint8_t>(static_cast<int64_t>(y.bytes())));
    kernels::copy(x, {.strides = {in.channels * in.pixels, 1, in.pixels}}, pixels, c.pool());

    const GroupBundles bundles(weights, conv_.groups);
    const int64_t block = window.block_size(kPixelsAtOnce);
    const auto* x_zeros = spread<int32_t>(c.value(input(kXZero)), {block}, shared);
    const auto* weight_zeros = spread<int32_t>(c.value(input(kWeightZero)), {out.channels}, shared);
    const kernels::IntegerEpilogue finish = epilogue(c, {out.channels});
    const int64_t cost = ceil_div(bundles.bytes(), 32);
    c.pool().for_ranges(window.output_pixels(), cost, [&](int64_t begin, int64_t end, Scratch& scratch) {
      for (int64_t first = begin; first < end; first += block) {
        const Scratch::Frame frame(scratch);
        const int64_t rows = std::min(block, end - first);
        kernels::IntegerGemm problem{.rows = rows,
                                     .a = {.stride = in.channels,
                                           .is_signed = x.dtype() == DType::int8,
                                           .zeros = x_zeros,
                                           .table = window.source_pixels(first, rows, scratch),
                                           .segments = bundles.taps},
                                     .b = bundles.layout,
                                     .c_stride = out.channels,
                                     .epilogue = finish};
        for (int64_t bundle = 0; bundle < bundles.count; ++bundle) {
          const int64_t column = bundle * bundles.layout.columns;
          problem.a.data = codes_of(pixels) + bundle * bundles.inputs;
          problem.b.data = packed + bundle * bundles.layout.bytes();
          problem.b_zeros = weight_zeros + column;
          problem.c = results.raw() + (first * out.channels + column) * size_of(y.dtype());
          if (finish.bias) problem.epilogue.bias = finish.bias + column;
          if (finish.column_scales) problem.epilogue.column_scales = finish.column_scales + column;
          bundles.depthwise ? kernels::integer_depthwise(problem, scratch) : kernels::integer_gemm(problem, scratch);
        }
      }
    });
    Tensor planes = y.reshaped({window.batch, out.channels, out.pixels});
    kernels::copy(results, {.strides = {out.channels * out.pixels, 1, out.channels}}, planes, c.pool());
  }

  static constexpr int64_t kPixelsAtOnce = 96;

  Conv conv_;
};

}  // namespace

void register_integer_conv(Registry& registry) {
  registry.add<IntegerConv>("ConvInteger", false);
  registry.add<IntegerConv>("QLinearConv", true);
}

}  // namespace tinfer
