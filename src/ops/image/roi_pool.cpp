// Pooling regions of interest to a fixed size: RoiAlign and MaxRoiPool.
#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/copy.hpp"
#include "kernels/interpolate.hpp"
#include "kernels/transpose.hpp"
#include "ops/families.hpp"
#include "ops/spatial/geometry.hpp"

namespace tinfer {
namespace {

/// What both operators share: images, and a table with `columns` numbers for each region.
class RoiPooling : public WideningOp {
 protected:
  RoiPooling(const Ints& pooled, const Attributes& attributes)
      : pooled_(pooled), scale_(attributes.get<float>("spatial_scale", 1)) {
    require(pooled.size() == 2 && std::ranges::min(pooled) > 0 && std::ranges::max(pooled) <= kMaxWindowValue,
            "the pooled shape is {}, expected two positive sizes", pooled);
  }

  void relate(Rules& r, Term x, Term regions, int columns) const {
    const Term y = r.output();
    r.one_of(x.dtype, kFloats);
    r.equal(regions.dtype, x.dtype);
    r.equal(y.dtype, x.dtype);
    r.equal(x.rank, 4);
    r.equal(regions.shape, {regions.shape[0], columns});
    r.equal(y.shape, {regions.shape[0], x.shape[1], pooled_[0], pooled_[1]});
  }

  static int64_t checked_image(int64_t image, const Tensor& x) {
    require(image >= 0 && image < x.shape()[0], "a region is in image {}, but there are {}", image, x.shape()[0]);
    return image;
  }

  Shape pooled_;
  float scale_;
};

/// Inputs: images, regions as (x1, y1, x2, y2), and the image of each region.
class RoiAlign final : public RoiPooling {
 public:
  explicit RoiAlign(const Attributes& attributes)
      : RoiPooling({attributes.get<int64_t>("output_height", 1), attributes.get<int64_t>("output_width", 1)},
                   attributes),
        maximum_(attributes.choice<bool>("mode", {"avg", "max"})),
        half_pixel_(!attributes.choice<bool>("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"})),
        samples_(attributes.get<int64_t>("sampling_ratio", 0)) {}

  std::string_view name() const override { return "RoiAlign"; }

  void rules(Rules& r) const override {
    const auto [x, regions, images] = r.inputs<3>();
    relate(r, x, regions, 4);
    r.equal(images.dtype, DType::int64);
    r.equal(images.shape, {regions.shape[0]});
  }

 private:
  static constexpr int64_t kMaxSamples = 1 << 12;  ///< Along one side of a region.

  void compute(Context& c) const override {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    require(x.size() > 0, "cannot pool the empty shape {}", x.shape());
    kernels::expect_tap_positions(x.shape().product(2, 4));
    // Taps are far cheaper on whole pixels, which repays a transposition unless the regions are few.
    if (x.dtype() == DType::float32 && !maximum_ && x.shape()[1] >= 8 && y.size() * 16 >= x.size()) {
      return average_pixels(c);
    }
    dispatch_float(x.dtype(), [&]<class T>() { pool_planes<T>(c); });
  }

  template <class T>
  void pool_planes(Context& c) const {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    const ImageLayout in(DataFormat::nchw, x.shape());
    c.pool().for_each(y.shape()[0], [&](int64_t region, Scratch& scratch) {
      const int64_t image = checked_image(c.input(2).data<int64_t>()[region], x);
      const auto table = region_taps(c.input(1).data<T>() + 4 * region, x.shape(), scratch);
      for (int64_t channel = 0; channel < in.channels; ++channel) {
        const T* plane = x.data<T>() + in.offset(image, channel);
        T* bins = y.data<T>() + (region * in.channels + channel) * table.points;
        maximum_ ? largest_terms(table, plane, bins) : kernels::interpolate_elements(table, plane, bins);
      }
    });
  }

  void average_pixels(Context& c) const {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    const ImageLayout in(DataFormat::nchw, x.shape());
    const Scratch::Frame frame(c.pool().scratch());
    Tensor pixels =
        Tensor::view(x.dtype(), {x.shape()[0], in.pixels, in.channels}, c.pool().scratch().take<float>(x.size()));
    kernels::copy(x, {.strides = {in.offset(1, 0), 1, in.pixels}}, pixels, c.pool());
    c.pool().for_each(y.shape()[0], [&](int64_t region, Scratch& scratch) {
      const int64_t image = checked_image(c.input(2).data<int64_t>()[region], x);
      const auto table = region_taps(c.input(1).data<float>() + 4 * region, x.shape(), scratch);
      const int64_t size = table.points * in.channels;
      float* bins = scratch.take<float>(size);
      kernels::interpolate_blocks(table, 0, table.points, in.channels, pixels.data<float>() + in.offset(image, 0),
                                  bins);
      kernels::transpose(bins, in.channels, y.data<float>() + region * size, table.points, table.points, in.channels);
    });
  }

  /// ONNX takes the maximum over the weighted taps, not over the samples that they add up to.
  template <class T>
  static void largest_terms(const kernels::TapTable<T>& table, const T* plane, T* bins) {
    std::fill_n(bins, table.points, table.taps > 0 ? -std::numeric_limits<T>::infinity() : 0);
    for (int64_t tap = 0, entry = 0; tap < table.taps; ++tap) {
      for (int64_t bin = 0; bin < table.points; ++bin, ++entry) {
        const int32_t position = table.positions[entry];
        bins[bin] = std::max(bins[bin], position == kernels::kOutside ? 0 : table.weights[entry] * plane[position]);
      }
    }
  }

  template <class T>
  kernels::TapTable<T> region_taps(const T* box, const Shape& shape, Scratch& scratch) const {
    return side_taps(0, box[1], box[3], shape[2], scratch)
        .crossed(side_taps(1, box[0], box[2], shape[3], scratch), shape[3], scratch);
  }

  /// For every bin, the two taps of each of its samples along one axis.
  template <class T>
  kernels::TapTable<T> side_taps(int axis, T from, T to, int64_t size, Scratch& scratch) const {
    const T shift = half_pixel_ ? 0.5 : 0;
    const T start = from * scale_ - shift;
    const T length = to * scale_ - shift - start;
    const T bin_size = (half_pixel_ ? length : std::max<T>(length, 1)) / static_cast<T>(pooled_[axis]);
    const T samples = samples_ > 0 ? static_cast<T>(samples_) : std::max<T>(std::ceil(bin_size), 0);
    if (!(samples * static_cast<T>(pooled_[axis]) <= kMaxSamples)) {
      fail(ErrorCode::limit, "a region from {} to {} needs more than {} samples", from, to, kMaxSamples);
    }
    const T share = maximum_ ? 1 : 1 / samples;
    kernels::TapTable<T> table(2 * static_cast<int64_t>(samples), pooled_.product(), scratch);
    for (int64_t bin = 0; bin < table.points; ++bin) {
      const auto place = static_cast<T>(axis == 0 ? bin / pooled_[1] : bin % pooled_[1]);
      for (int64_t tap = 0; tap < table.taps; tap += 2) {
        const T at = start + place * bin_size + static_cast<T>(tap + 1) / 2 * bin_size / samples;
        const bool inside = at >= -1 && at <= static_cast<T>(size);
        const auto [below, fraction] = kernels::split_coordinate(std::clamp<T>(at, 0, static_cast<T>(size - 1)));
        table.set(tap, bin, inside ? std::min(below, size - 1) : kernels::kOutside, (1 - fraction) * share);
        table.set(tap + 1, bin, inside ? std::min(below + 1, size - 1) : kernels::kOutside, fraction * share);
      }
    }
    return table;
  }

  bool maximum_;
  bool half_pixel_;
  int64_t samples_;
};

/// Inputs: images, and regions as (image, x1, y1, x2, y2), which include their last row and column.
class MaxRoiPool final : public RoiPooling {
 public:
  explicit MaxRoiPool(const Attributes& attributes) : RoiPooling(attributes.get<Ints>("pooled_shape"), attributes) {}

  std::string_view name() const override { return "MaxRoiPool"; }

  void rules(Rules& r) const override {
    const auto [x, regions] = r.inputs<2>();
    relate(r, x, regions, 5);
  }

 private:
  struct Span {
    int64_t begin;
    int64_t end;
  };

  void compute(Context& c) const override {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    const ImageLayout in(DataFormat::nchw, x.shape());
    dispatch_float(x.dtype(), [&]<class T>() {
      c.pool().for_each(y.shape()[0], [&](int64_t region, Scratch& scratch) {
        const T* box = c.input(1).data<T>() + 5 * region;
        const int64_t image = checked_image(kernels::split_coordinate(box[0]).below, x);
        const auto rows = bins(0, box[2], box[4], x.shape()[2], scratch);
        const auto columns = bins(1, box[1], box[3], x.shape()[3], scratch);
        T* to = y.data<T>() + region * in.channels * pooled_.product();
        for (int64_t channel = 0; channel < in.channels; ++channel) {
          const T* plane = x.data<T>() + in.offset(image, channel);
          for (const Span down : rows) {
            for (const Span across : columns) *to++ = largest(plane, x.shape()[3], down, across);
          }
        }
      });
    });
  }

  template <class T>
  std::span<const Span> bins(int axis, T from, T to, int64_t size, Scratch& scratch) const {
    const auto pixel = [&](T at) { return kernels::split_coordinate(std::round(at * scale_)).below; };
    const int64_t start = pixel(from);
    const T bin_size = static_cast<T>(std::max<int64_t>(pixel(to) - start + 1, 1)) / static_cast<T>(pooled_[axis]);
    const auto edge = [&](T offset) { return std::clamp<int64_t>(start + static_cast<int64_t>(offset), 0, size); };
    const std::span spans(scratch.take<Span>(pooled_[axis]), pooled_[axis]);
    for (int64_t bin = 0; bin < pooled_[axis]; ++bin) {
      spans[bin] = {edge(static_cast<T>(bin) * bin_size), edge(std::ceil(static_cast<T>(bin + 1) * bin_size))};
    }
    return spans;
  }

  template <class T>
  static T largest(const T* plane, int64_t width, Span rows, Span columns) {
    if (rows.begin >= rows.end || columns.begin >= columns.end) return 0;
    T best = -std::numeric_limits<T>::infinity();
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column)
        best = std::max(best, plane[row * width + column]);
    }
    return best;
  }
};

}  // namespace

void register_roi_pools(Registry& registry) {
  registry.add<RoiAlign>("RoiAlign");
  registry.add<MaxRoiPool>("MaxRoiPool");
}

}  // namespace tinfer
