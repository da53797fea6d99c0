#include "kernels/integer_convolution.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "targets.hpp"

namespace tinfer::kernels {
namespace {

/// A square window with half its size as padding, over one image of 9 by 19 pixels.
struct ByteConvolutionCase {
  int64_t groups;
  int64_t inputs;
  int64_t outputs;
  int64_t size;
  int64_t stride;
  bool is_signed = false;
  bool is_planar = false;
  int32_t weight_zero = 0;
};

class ByteConvolutionTrial {
 public:
  explicit ByteConvolutionTrial(const ByteConvolutionCase& c)
      : case_(c),
        window_{.rank = 2, .axes = {axis(9), axis(19)}},
        filter_{c.groups, c.inputs, c.outputs, c.size * c.size, c.size, true},
        x_(window_.input_pixels() * c.groups * c.inputs),
        weights_(filter_.output_channels() * c.inputs * filter_.taps) {
    std::mt19937 generator(1);
    for (auto* bytes : {&x_, &weights_})
      std::ranges::generate(*bytes, [&] { return static_cast<uint8_t>(generator()); });
  }

  std::vector<uint8_t> expected() const {
    std::vector<uint8_t> y;
    for (int64_t pixel = 0; pixel < window_.output_pixels(); ++pixel) {
      for (int64_t output = 0; output < filter_.output_channels(); ++output) {
        const auto code = static_cast<int>(std::rint(static_cast<float>(sum(pixel, output)) * kScale)) + kZero;
        y.push_back(static_cast<uint8_t>(std::clamp(code, range().low, range().high)));
      }
    }
    return y;
  }

  std::vector<uint8_t> actual(ThreadPool& pool) const {
    const int64_t channels = filter_.output_channels();
    std::vector<uint8_t> packed(filter_.packed_bytes());
    pack_byte_filter(filter_, weights_.data(), std::vector(channels, case_.weight_zero).data(), packed.data(), pool);
    const std::vector scales(channels, kScale);
    std::vector<uint8_t> y(window_.output_pixels() * channels);
    std::vector<uint8_t> finished(y.size());
    convolve_codes(
        {.window = window_,
         .filter = filter_,
         .weights = packed.data(),
         .input = {x_.data(), case_.groups * case_.inputs, case_.is_planar, case_.is_signed, kZero},
         .output = y.data(),
         .epilogue = {.column_scales = scales.data(), .zero = kZero, .range = range()}},
        [&](int64_t first, int64_t count) { std::copy_n(&y[first], count, &finished[first]); }, pool);
    return finished;
  }

 private:
  static constexpr float kScale = 0x1p-9F;
  static constexpr int32_t kZero = 77;

  CodeRange range() const { return case_.is_signed ? CodeRange{-128, 127} : CodeRange{0, 255}; }

  WindowAxis axis(int64_t input) const {
    return {input, ceil_div(input, case_.stride), case_.size, case_.stride, 1, case_.size / 2, case_.size / 2};
  }

  int32_t sum(int64_t pixel, int64_t output) const {
    const WindowAxis& height = window_.axes[0];
    const WindowAxis& width = window_.axes[1];
    int32_t total = 0;
    for (int64_t tap = 0; tap < filter_.taps; ++tap) {
      const int64_t row = height.source(pixel / width.output, tap / case_.size);
      const int64_t column = width.source(pixel % width.output, tap % case_.size);
      for (int64_t input = 0; input < case_.inputs && height.contains(row) && width.contains(column); ++input) {
        const int64_t source = row * width.input + column;
        const int64_t channel = output / case_.outputs * case_.inputs + input;
        const uint8_t code = x_[case_.is_planar ? channel * window_.input_pixels() + source
                                                : source * case_.groups * case_.inputs + channel];
        const auto weight = static_cast<int8_t>(weights_[(output * case_.inputs + input) * filter_.taps + tap]);
        total += ((case_.is_signed ? static_cast<int8_t>(code) : code) - kZero) * (weight - case_.weight_zero);
      }
    }
    return total;
  }

  ByteConvolutionCase case_;
  Window window_;
  ByteFilter filter_;
  std::vector<uint8_t> x_;
  std::vector<uint8_t> weights_;
};

TEST_CASE("convolutions of codes are exact on each target, with and without VNNI") {
  constexpr ByteConvolutionCase kCases[] = {{1, 3, 24, 3, 2, true, true},
                                            {1, 16, 112, 1, 1},
                                            {1, 7, 43, 3, 1, false, false, 5},
                                            {6, 4, 4, 3, 1, true},
                                            {75, 1, 1, 3, 1},
                                            {24, 1, 1, 3, 2, true},
                                            {32, 1, 1, 5, 1},
                                            {43, 1, 1, 5, 2},
                                            {20, 1, 1, 3, 1, false, false, -9}};
  ThreadPool pool(2);
  for (const ByteConvolutionCase& c : kCases) {
    CAPTURE(&c - kCases);
    const ByteConvolutionTrial trial(c);
    const std::vector<uint8_t> expected = trial.expected();
    for_each_target([&] {
      for (const bool vnni : {false, true}) {
        vnni_allowed = vnni;
        CHECK(trial.actual(pool) == expected);
      }
    });
  }
}

}  // namespace
}  // namespace tinfer::kernels
