#include "ops/spatial/pool.hpp"

#include <cmath>
#include <limits>

#include "core/error.hpp"
#include "kernels/code_images.hpp"
#include "ops/families.hpp"
#include "ops/quantized/codes.hpp"

namespace tinfer {
namespace {

/// One window of one channel, for the plain path.
template <class T>
struct PoolWindow {
  const T* plane;
  int64_t pixel_stride;
  std::span<const int64_t> sources;

  /// The first pixel that holds a NaN or else the maximum; kPadding if the window misses the input.
  int64_t find_maximum() const {
    int64_t best = kernels::kPadding;
    for (const int64_t source : sources) {
      if (source == kernels::kPadding) continue;
      const T value = plane[source * pixel_stride];
      if (value != value) return source;
      if (best == kernels::kPadding || value > plane[best * pixel_stride]) best = source;
    }
    return best;
  }

  T value_at(int64_t pixel) const {
    using Limits = std::numeric_limits<T>;
    if (pixel != kernels::kPadding) return plane[pixel * pixel_stride];
    return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  }

  template <class Map>
  double sum(const Map& map) const {
    double total = 0;
    for (const int64_t source : sources) total += source == kernels::kPadding ? 0 : map(plane[source * pixel_stride]);
    return total;
  }
};

int64_t to_column_major(const kernels::Window& window, int64_t pixel) {
  int64_t result = 0;
  for (int axis = window.rank - 1; axis >= 0; --axis) {
    result = result * window.axes[axis].input + pixel % window.axes[axis].input;
    pixel /= window.axes[axis].input;
  }
  return result;
}

template <class T>
void pool_plainly(const Pool& op, const kernels::Window& window, Context& c) {
  const ImageLayout in(op.geometry.format, c.input(0).shape());
  const ImageLayout out(op.geometry.format, c.output().shape());
  const T* x = c.input(0).data<T>();
  T* y = c.output().data<T>();
  int64_t* indices = c.has_output(1) ? c.output(1).data<int64_t>() : nullptr;
  const auto taps = static_cast<size_t>(window.taps());

  for_each_window_block(window, c.pool(), [&](const WindowBlock& block, Scratch&) {
    for (int64_t i = 0; i < block.count; ++i) {
      const auto divisor = static_cast<double>(window.covered_taps(block.first + i, op.counts_padding));
      for (int64_t channel = 0; channel < in.channels; ++channel) {
        const int64_t plane = in.offset(block.image, channel);
        const int64_t to = out.offset(block.image, channel) + (block.first + i) * out.pixel_stride;
        const PoolWindow<T> under{x + plane, in.pixel_stride, {block.sources + i * taps, taps}};
        if (op.kind == Pool::Kind::average) {
          y[to] = static_cast<T>(under.sum([](double value) { return value; }) / divisor);
        } else if (op.kind == Pool::Kind::lp && op.power == 2) {
          y[to] = static_cast<T>(std::sqrt(under.sum([](double value) { return value * value; })));
        } else if (op.kind == Pool::Kind::lp) {
          const double sum = under.sum([&](double value) { return std::pow(std::abs(value), op.power); });
          y[to] = static_cast<T>(std::pow(sum, 1 / op.power));
        } else {
          const int64_t best = under.find_maximum();
          y[to] = under.value_at(best);
          if (!indices) continue;
          indices[to] = best == kernels::kPadding
                            ? -1
                            : plane + (op.column_major ? to_column_major(window, best) : best) * in.pixel_stride;
        }
      }
    }
  });
}

}  // namespace

Pool::Pool(Kind kind, const Attributes& attributes) : kind(kind), geometry(Geometry::read(attributes)) {
  require(!geometry.kernel.empty(), "the attribute 'kernel_shape' is missing");
  geometry.ceil_mode = attributes.get<bool>("ceil_mode", false);
  if (kind == Kind::max) column_major = attributes.get<bool>("storage_order", false);
  if (kind == Kind::average) counts_padding = attributes.get<bool>("count_include_pad", false);
  if (kind == Kind::lp) power = static_cast<double>(attributes.get<int64_t>("p", 2));
  require(power > 0, "the attribute 'p' is {}, expected a positive number", power);
}

std::string_view Pool::name() const {
  constexpr std::string_view kNames[] = {"MaxPool", "AveragePool", "LpPool"};
  return kNames[static_cast<int>(kind)];
}

kernels::Pooling::Kind Pool::kernel_kind() const {
  using enum kernels::Pooling::Kind;
  if (kind == Kind::max) return max;
  return counts_padding ? average_with_padding : average;
}

void Pool::rules(Rules& r) const {
  const auto [x] = r.inputs<1>();
  const Term y = r.output();
  r.one_of(x.dtype, kind == Kind::max ? kFloats | DTypeSet{DType::int8, DType::uint8} : kFloats);
  r.equal(y.dtype, x.dtype);
  geometry.relate(r, x, y);
  r.equal(geometry.channels(y), geometry.channels(x));
  if (kind == Kind::max) {
    r.equal(r.output(1).dtype, DType::int64);
    r.equal(r.output(1).shape, y.shape);
  }
}

void Pool::compute(Context& c) const {
  const Tensor& x = c.input(0);
  Tensor& y = c.output();
  kernels::Window window = geometry.window(x.shape(), geometry.kernel, y.shape());
  const bool channels_last = geometry.format == DataFormat::nhwc;
  if (x.dtype() == DType::float32 && (channels_last || tuned) && kind != Kind::lp && !c.has_output(1)) {
    // Planes are so many images of one channel.
    const int64_t channels = channels_last ? x.shape()[-1] : 1;
    if (!channels_last) window.batch *= x.shape()[1];
    return kernels::pool_windows({.window = window,
                                  .kind = kernel_kind(),
                                  .channels = channels,
                                  .input = {.data = x.data<float>(), .stride = channels},
                                  .output = {.data = y.data<float>(), .stride = channels}},
                                 c.pool());
  }
  if (kByteCodes.contains(x.dtype()) && channels_last && !c.has_output(1) && kernels::pools_by_rows(window)) {
    return kernels::maximize_codes(window, {.data = codes_of(x), .stride = x.shape()[-1]}, x.dtype() == DType::int8,
                                   codes_of(y), c.pool());
  }
  dispatch<float, double, int8_t, uint8_t>(x.dtype(), [&]<class T>() { pool_plainly<T>(*this, window, c); });
}

void register_pool(Registry& registry) {
  registry.add<Pool>("MaxPool", Pool::Kind::max);
  registry.add<Pool>("AveragePool", Pool::Kind::average);
  registry.add<Pool>("LpPool", Pool::Kind::lp);
}

}  // namespace tinfer
