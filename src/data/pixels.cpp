#include "data/pixels.hpp"

#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/vectorized.hpp"

namespace tinfer {
namespace {

/// Weights are fixed-point numbers with Pillow's precision, which decides how sums round.
constexpr int kWeightBits = 22;
/// So many rows are transposed, and so many bytes blended, at a time.
constexpr int64_t kStrip = 32;

/// Pixels at any distances, in bytes.
template <class Byte>
struct PixelGrid {
  Byte* origin;
  int64_t row_step;
  int64_t column_step;
};

template <int kChannels>
void copy_pixels(PixelGrid<const uint8_t> from, PixelGrid<uint8_t> to, ImageSize size) {
  for (int64_t top = 0; top < size.height; top += kStrip) {
    const int64_t rows = std::min(kStrip, size.height - top);
    for (int64_t column = 0; column < size.width; ++column) {
      const uint8_t* x = from.origin + top * from.row_step + column * from.column_step;
      uint8_t* y = to.origin + top * to.row_step + column * to.column_step;
#pragma GCC unroll 4
      for (int64_t row = 0; row < rows; ++row) std::memcpy(y + row * to.row_step, x + row * from.row_step, kChannels);
    }
  }
}

void copy_pixels(PixelGrid<const uint8_t> from, PixelGrid<uint8_t> to, ImageSize size, int64_t channels) {
  channels == 1 ? copy_pixels<1>(from, to, size) : copy_pixels<3>(from, to, size);
}

int64_t round_half_up(double value) { return static_cast<int64_t>(std::floor(value + 0.5)); }

/// For each position that the crop keeps along one axis, the weights of a run of source positions.
class BilinearTaps {
 public:
  BilinearTaps(int64_t source, int64_t resized, int64_t crop) : runs_(crop), begin_(source) {
    // An odd margin is halved towards the even number, as by Python's `round`.
    const auto margin = static_cast<double>(resized - crop);
    const auto offset = static_cast<int64_t>(crop > resized ? margin / 2 : std::nearbyint(margin / 2));
    const double scale = static_cast<double>(source) / static_cast<double>(resized);
    const double radius = std::max(scale, 1.0);
    std::vector<double> exact;
    for (int64_t i = std::max<int64_t>(-offset, 0); i < std::min(crop, resized - offset); ++i) {
      const double centre = (static_cast<double>(i + offset) + 0.5) * scale;
      const auto first = std::max<int64_t>(round_half_up(centre - radius), 0);
      const auto end = std::min(round_half_up(centre + radius), source);
      exact.clear();
      for (int64_t x = first; x < end; ++x) {
        exact.push_back(std::max(1 - std::abs((static_cast<double>(x) - centre + 0.5) * (1 / radius)), 0.0));
      }
      const double sum = std::accumulate(exact.begin(), exact.end(), 0.0);
      runs_[i] = {.first = first, .count = end - first, .weights = std::ssize(weights_)};
      for (const double weight : exact)
        weights_.push_back(static_cast<int32_t>(round_half_up(weight / sum * (1 << kWeightBits))));
      begin_ = std::min(begin_, first);
      end_ = end;
    }
  }

  /// The source positions that are read: `span` of them from `begin`.
  int64_t begin() const { return begin_; }
  int64_t span() const { return end_ - begin_; }

  /// Makes a line of `y` for each position, from the lines of `x`, which start at `begin`. A line has `length` bytes,
  /// a multiple of kStrip.
  void blend(const uint8_t* x, uint8_t* y, int64_t length) const {
    vectorized([=, runs = std::span(runs_), weights = weights_.data(), begin = begin_]() mutable {
      for (const Run run : runs) {
        for (int64_t start = 0; start < length; start += kStrip, y += kStrip) {
          std::array<uint32_t, kStrip> sums;
          sums.fill(1 << (kWeightBits - 1));
          for (int64_t tap = 0; tap < run.count; ++tap) {
            const uint8_t* line = x + (run.first - begin + tap) * length + start;
            const uint32_t weight = weights[run.weights + tap];
            for (int64_t i = 0; i < kStrip; ++i) sums[i] += line[i] * weight;
          }
          for (int64_t i = 0; i < kStrip; ++i) y[i] = std::min(sums[i] >> kWeightBits, 255U);
        }
      }
    });
  }

 private:
  struct Run {
    int64_t first = 0;
    int64_t count = 0;
    int64_t weights = 0;
  };

  std::vector<Run> runs_;
  std::vector<int32_t> weights_;
  int64_t begin_;
  int64_t end_ = 0;
};

}  // namespace

Tensor turn_upright(const Tensor& image, int orientation) {
  if (orientation == 1) return image;
  const int64_t channels = image.shape()[2];
  ImageSize size{image.shape()[0], image.shape()[1]};
  PixelGrid<const uint8_t> from{image.data<uint8_t>(), size.width * channels, channels};
  const auto reverse = [&](int64_t& step, int64_t count) {
    from.origin += (count - 1) * step;
    step = -step;
  };
  if (orientation >= 5) {
    std::swap(size.height, size.width);
    std::swap(from.row_step, from.column_step);
  }
  if (orientation % 4 >= 2) reverse(from.column_step, size.width);
  if ((orientation - 1) % 4 >= 2) reverse(from.row_step, size.height);
  Tensor result(DType::uint8, {size.height, size.width, channels});
  copy_pixels(from, {result.data<uint8_t>(), size.width * channels, channels}, size, channels);
  return result;
}

Tensor resize_and_crop(const Tensor& image, ImageSize resized, ImageSize crop) {
  const ImageSize size{image.shape()[0], image.shape()[1]};
  if (size == resized && size == crop) return image;
  // Pillow starts with the height where that shrinks far more than the width, and the order shows in the rounding.
  const int64_t narrowing = size.width - resized.width;
  if (narrowing != 0 && size.height - resized.height > std::max<int64_t>(2 * narrowing, 0)) {
    const Tensor shortened = resize_and_crop(image, {resized.height, size.width}, {crop.height, size.width});
    return resize_and_crop(shortened, {crop.height, resized.width}, crop);
  }
  const int64_t channels = image.shape()[2];
  const BilinearTaps columns(size.width, resized.width, crop.width);
  const BilinearTaps rows(size.height, resized.height, crop.height);

  // Along the rows first. A strip of them is transposed, so that this pass too blends whole vectors.
  const int64_t source_step = size.width * channels;
  const int64_t strip_step = kStrip * channels;
  const int64_t line = crop.width * channels;
  const int64_t padded_line = (line + kStrip - 1) / kStrip * kStrip;
  std::vector<uint8_t> strip(columns.span() * strip_step);
  std::vector<uint8_t> blended(crop.width * strip_step);
  std::vector<uint8_t> narrowed(rows.span() * padded_line);
  for (int64_t top = 0; top < rows.span(); top += kStrip) {
    const int64_t count = std::min(kStrip, rows.span() - top);
    const uint8_t* corner = image.data<uint8_t>() + (rows.begin() + top) * source_step + columns.begin() * channels;
    copy_pixels({corner, source_step, channels}, {strip.data(), channels, strip_step}, {count, columns.span()},
                channels);
    columns.blend(strip.data(), blended.data(), strip_step);
    copy_pixels({blended.data(), channels, strip_step}, {&narrowed[top * padded_line], padded_line, channels},
                {count, crop.width}, channels);
  }

  blended.resize(crop.height * padded_line);
  rows.blend(narrowed.data(), blended.data(), padded_line);
  Tensor result(DType::uint8, {crop.height, crop.width, channels});
  for (int64_t row = 0; row < crop.height; ++row) {
    std::memcpy(result.raw() + row * line, &blended[row * padded_line], line);
  }
  return result;
}

}  // namespace tinfer
