#include <algorithm>

#include "kernels/copy.hpp"
#include "kernels/gemm.hpp"
#include "kernels/interpolate.hpp"
#include "ops/families.hpp"
#include "ops/spatial/conv.hpp"

namespace tinfer {
namespace {

/// `y = weights * columns`, where the columns are dense and the rows of `y` are `stride` apart.
void multiply_samples(const float* weights, const float* columns, const Shape& sizes, float* y, int64_t stride,
                      Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const kernels::StridedMatrix matrix{
      .data = columns, .depth = sizes[1], .columns = sizes[2], .depth_stride = sizes[2], .column_stride = 1};
  kernels::gemm({.rows = sizes[0],
                 .a = {.data = weights, .stride = sizes[1]},
                 .b = kernels::pack_matrix(matrix, scratch.take<float>(kernels::packed_size(sizes[1], sizes[2]))),
                 .c = y,
                 .c_stride = stride});
}

void multiply_samples(const double* weights, const double* columns, const Shape& sizes, double* y, int64_t stride,
                      Scratch&) {
  for (int64_t row = 0; row < sizes[0]; ++row, y += stride) {
    std::fill_n(y, sizes[2], 0.0);
    for (int64_t k = 0; k < sizes[1]; ++k) {
      for (int64_t i = 0; i < sizes[2]; ++i) y[i] += weights[row * sizes[1] + k] * columns[k * sizes[2] + i];
    }
  }
}

/// Transposes matrices, whose `shape` is [count, rows, columns].
template <class T>
void transpose_each(const T* from, const Shape& shape, T* to, ThreadPool& pool) {
  Tensor target = Tensor::view(dtype_of<T>, {shape[0], shape[2], shape[1]}, to);
  kernels::copy(Tensor::view(dtype_of<T>, shape, from), {.strides = {shape[1] * shape[2], 1, shape[2]}}, target, pool);
}

/// A convolution whose taps are moved by `offsets`, for each output pixel, and scaled by an optional mask.
class DeformConv final : public WideningOp {
 public:
  explicit DeformConv(const Attributes& attributes)
      : conv_(attributes), offset_groups_(attributes.get<int64_t>("offset_group", 1)) {
    require(offset_groups_ > 0, "the attribute 'offset_group' is {}, expected a positive number", offset_groups_);
    require(conv_.geometry.format == DataFormat::nchw, "only the format NCHW is supported");
  }

  std::string_view name() const override { return "DeformConv"; }
  std::string details() const override { return conv_.details(); }
  Dim flops(const Facts& inputs, const Facts& outputs) const override { return conv_.flops(inputs, outputs); }

  void rules(Rules& r) const override {
    const auto [x, w, offsets, bias, mask] = r.inputs<5>(3);
    const Term y = r.output();
    conv_.relate(r, x, w, bias, y);
    r.at_most(1, x.shape[1]);
    expect_groups(r, x.shape[1], offset_groups_);
    for (const Term& term : {offsets, mask}) r.equal(term.dtype, x.dtype);
    r.given(w.shape, y.shape, [&, offsets = offsets, mask = mask](const Dims& filter, Dims shape) {
      shape[1] = product(std::span(filter).subspan(2)) * offset_groups_;
      r.equal(mask.shape, shape);
      shape[1] = shape[1] * (std::ssize(filter) - 2);
      r.equal(offsets.shape, shape);
    });
  }

 private:
  enum Input : uint8_t { kX, kWeights, kOffsets, kBias, kMask };

  /// Some output pixels of one image.
  struct Block {
    int64_t image;
    int64_t first;
    int64_t count;
  };

  void compute(Context& c) const override {
    constexpr int64_t kBlock = 64;
    const Tensor& x = c.input(kX);
    const Shape& filter = c.input(kWeights).shape();
    Tensor& y = c.output();
    require(x.size() > 0, "cannot sample the empty shape {}", x.shape());
    kernels::expect_tap_positions(x.shape().product(2, x.rank()));
    const kernels::Window window = conv_.geometry.window(x.shape(), filter.slice(2, filter.rank()), y.shape());
    const ImageLayout out(DataFormat::nchw, y.shape());
    const int64_t blocks = ceil_div(out.pixels, kBlock);
    const int64_t outputs = out.channels / conv_.groups;
    const int64_t depth = filter[1] * window.taps();
    dispatch_float(x.dtype(), [&]<class T>() {
      const Scratch::Frame frame(c.pool().scratch());
      T* pixels = c.pool().scratch().take<T>(x.size());
      transpose_each(x.data<T>(),
                     {window.batch * offset_groups_, x.shape()[1] / offset_groups_, x.shape().product(2, x.rank())},
                     pixels, c.pool());
      c.pool().for_each(window.batch * blocks, [&](int64_t index, Scratch& scratch) {
        const int64_t first = index % blocks * kBlock;
        const Block block{.image = index / blocks, .first = first, .count = std::min(kBlock, out.pixels - first)};
        const T* columns = sample(c, pixels, window, block, scratch);
        T* results = y.data<T>() + out.offset(block.image, 0) + first;
        for (int64_t group = 0; group < conv_.groups; ++group) {
          multiply_samples(c.input(kWeights).data<T>() + group * outputs * depth, columns + group * depth * block.count,
                           {outputs, depth, block.count}, results + group * outputs * out.pixels, out.pixels, scratch);
        }
        const T* bias = c.optional_data<T>(kBias);
        for (int64_t channel = 0; bias && channel < out.channels; ++channel) {
          for (T& result : std::span(results + channel * out.pixels, block.count)) result += bias[channel];
        }
      });
    });
  }

  /// The value under each moved tap, as a table of channels by taps by the block's pixels.
  /// `pixels` is the input with the channels of each offset group last.
  template <class T>
  const T* sample(const Context& c, const T* pixels, const kernels::Window& window, const Block& block,
                  Scratch& scratch) const {
    const ImageLayout in(DataFormat::nchw, c.input(kX).shape());
    const int64_t points = window.taps() * block.count;
    const int64_t share = in.channels / offset_groups_;
    T* columns = scratch.take<T>(in.channels * points);
    for (int64_t group = 0; group < offset_groups_; ++group) {
      const Scratch::Frame frame(scratch);
      auto table = axis_taps<T>(c, window, block, group, 0, scratch);
      for (int axis = 1; axis < window.rank; ++axis) {
        table = table.crossed(axis_taps<T>(c, window, block, group, axis, scratch), window.axes[axis].input, scratch);
      }
      T* samples = scratch.take<T>(points * share);
      kernels::interpolate_blocks(table, 0, points, share, pixels + in.offset(block.image, group * share), samples);
      transpose_each(samples, {1, points, share}, columns + group * share * points, c.pool());
    }
    return columns;
  }

  /// The two pixels around each moved tap along one axis. The weights of the first axis carry the mask.
  template <class T>
  kernels::TapTable<T> axis_taps(const Context& c, const kernels::Window& window, const Block& block, int64_t group,
                                 int index, Scratch& scratch) const {
    const kernels::WindowAxis& axis = window.axes[index];
    const int64_t pixels = window.output_pixels() / window.batch;
    const int64_t tap_step = c.input(kWeights).shape().product(index + 3, window.rank + 2);
    const int64_t pixel_step = c.input(kOffsets).shape().product(index + 3, window.rank + 2);
    const T* mask = index == 0 ? c.optional_data<T>(kMask) : nullptr;
    kernels::TapTable<T> table(2, window.taps() * block.count, scratch);
    const auto checked = [&](int64_t position) { return axis.contains(position) ? position : kernels::kOutside; };
    for (int64_t tap = 0, point = 0; tap < window.taps(); ++tap) {
      const int64_t plane = (block.image * offset_groups_ + group) * window.taps() + tap;
      const T* offsets = c.input(kOffsets).data<T>() + (plane * window.rank + index) * pixels;
      for (int64_t pixel = block.first; pixel < block.first + block.count; ++pixel, ++point) {
        const auto [whole, fraction] = kernels::split_coordinate(offsets[pixel]);
        const int64_t below = axis.source(pixel / pixel_step % axis.output, tap / tap_step % axis.kernel) + whole;
        const T scale = mask ? mask[plane * pixels + pixel] : 1;
        table.set(0, point, checked(below), (1 - fraction) * scale);
        table.set(1, point, checked(below + 1), fraction * scale);
      }
    }
    return table;
  }

  Conv conv_;
  int64_t offset_groups_;
};

}  // namespace

void register_deform_conv(Registry& registry) { registry.add<DeformConv>("DeformConv"); }

}  // namespace tinfer
