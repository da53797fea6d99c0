#include "kernels/convolution.hpp"

#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "kernels/pooling.hpp"
#include "kernels/targets.hpp"
#include "kernels/winograd.hpp"

namespace tinfer::kernels {
namespace {

constexpr float kUntouched = 12345;
constexpr float kInfinite = std::numeric_limits<float>::infinity();
constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();

struct Slide {
  int64_t input;
  int64_t kernel;
  int64_t stride = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  int64_t dilation = 1;
};

Window window_of(int64_t batch, const std::vector<Slide>& slides) {
  Window window{.batch = batch, .rank = 0};
  for (const auto& [input, kernel, stride, before, after, dilation] : slides) {
    const int64_t output = (input + before + after - (kernel - 1) * dilation - 1) / stride + 1;
    window.axes[window.rank++] = {input, output, kernel, stride, dilation, before, after};
  }
  return window;
}

/// The input pixel under one tap, or -1, worked out without the code under test.
int64_t pixel_under(const Window& window, int64_t output, int64_t tap) {
  int64_t pixel = 0;
  int64_t step = 1;
  for (int index = window.rank - 1; index >= 0; --index) {
    const WindowAxis& axis = window.axes[index];
    const int64_t at = output % axis.output * axis.stride + tap % axis.kernel * axis.dilation - axis.pad_before;
    if (at < 0 || at >= axis.input) return -1;
    pixel += at * step;
    step *= axis.input;
    output /= axis.output;
    tap /= axis.kernel;
  }
  return pixel + output * step;
}

std::vector<float> normal_floats(int64_t count, unsigned seed) {
  std::mt19937 generator(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(generator);
  return values;
}

/// Each pixel is within `tolerance` of its norm, has NaN and infinity in the same places, and leaves its gap alone.
void check_pixels(const std::vector<float>& actual, const std::vector<double>& expected, int64_t channels, int64_t gap,
                  double tolerance) {
  int64_t wrong = 0;
  for (size_t pixel = 0; pixel * channels < expected.size(); ++pixel) {
    const float* got = actual.data() + pixel * (channels + gap);
    double error = 0;
    double norm = 0;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const double want = expected[pixel * channels + channel];
      if (std::isfinite(want)) {
        error += (got[channel] - want) * (got[channel] - want);
        norm += want * want;
      } else {
        wrong += std::isnan(want) ? !std::isnan(got[channel]) : got[channel] != want;
      }
    }
    // A few channels may cancel to nearly nothing.
    wrong += !(std::sqrt(error) <= tolerance * (std::sqrt(norm) + (channels < 8 ? 1 : 0)));
    for (int64_t i = 0; i < gap; ++i) wrong += got[channels + i] != kUntouched;
  }
  CHECK(wrong == 0);
}

struct ConvCase {
  const char* name;
  std::vector<Slide> slides;
  int64_t groups;
  int64_t inputs;
  int64_t outputs;
  bool winograd = false;
};

class ConvProblem {
 public:
  /// The plain form has no epilogue and dense pixels; the other has a scale, a bias, a residual and gaps.
  ConvProblem(const ConvCase& sizes, bool plain, Activation activation = {})
      : window_(window_of(2, sizes.slides)),
        filter_{sizes.groups, sizes.inputs, sizes.outputs, window_.taps(), sizes.winograd},
        gap_(plain ? 0 : 3),
        channels_(sizes.groups * sizes.outputs),
        activation_(activation),
        input_stride(sizes.groups * sizes.inputs + gap_),
        input(normal_floats(window_.input_pixels() * input_stride, 1)),
        weights(normal_floats(channels_ * filter_.depth(), 2)) {
    if (plain) return;
    scale_ = normal_floats(channels_, 3);
    bias_ = normal_floats(channels_, 4);
    residual_ = normal_floats(window_.output_pixels() * channels_, 5);
  }

  void check(bool winograd, double tolerance) const {
    const std::vector<double> expected = oracle();
    for_each_target([&] {
      const std::vector<float> output = run(1, winograd);
      check_pixels(output, expected, channels_, gap_, tolerance);
      CHECK(std::memcmp(output.data(), run(3, winograd).data(), output.size() * sizeof(float)) == 0);
    });
  }

 private:
  static const float* data_of(const std::vector<float>& values) { return values.empty() ? nullptr : values.data(); }

  std::vector<float> run(int threads, bool winograd) const {
    ThreadPool pool(threads);
    std::vector<float> packed(filter_.packed_size());
    pack_filter(filter_, weights.data(), data_of(scale_), packed.data(), pool);
    std::vector<float> output(window_.output_pixels() * (channels_ + gap_), kUntouched);
    const Convolution conv{.window = window_,
                           .filter = filter_,
                           .weights = packed.data(),
                           .bias = data_of(bias_),
                           .input = {input.data(), input_stride},
                           .residual = {data_of(residual_), channels_},
                           .output = {output.data(), channels_ + gap_},
                           .activation = activation_};
    winograd ? convolve_by_winograd(conv, pool) : convolve(conv, pool);
    return output;
  }

  std::vector<double> oracle() const {
    std::vector<double> sums(window_.output_pixels() * channels_);
    const std::vector<float> padding(input_stride);
    for (int64_t pixel = 0; pixel < window_.output_pixels(); ++pixel) {
      double* sum = sums.data() + pixel * channels_;
      for (int64_t tap = 0; tap < filter_.taps; ++tap) {
        const int64_t source = pixel_under(window_, pixel, tap);
        const float* x = source < 0 ? padding.data() : input.data() + source * input_stride;
        for (int64_t channel = 0; channel < channels_; ++channel) {
          const float* from = x + channel / filter_.outputs * filter_.inputs;
          const float* w = weights.data() + channel * filter_.depth() + tap;
          for (int64_t i = 0; i < filter_.inputs; ++i) sum[channel] += double{from[i]} * w[i * filter_.taps];
        }
      }
      for (int64_t channel = 0; channel < channels_ && !bias_.empty(); ++channel) {
        const double y = sum[channel] * scale_[channel] + bias_[channel] + residual_[pixel * channels_ + channel];
        const bool clips = activation_.kind == Activation::Kind::clip;
        sum[channel] = clips ? std::max<double>(y, activation_.alpha) : y < 0 ? y * activation_.alpha : y;
      }
    }
    return sums;
  }

  Window window_;
  Filter filter_;
  int64_t gap_;
  int64_t channels_;
  Activation activation_;
  std::vector<float> scale_;
  std::vector<float> bias_;
  std::vector<float> residual_;

 public:
  int64_t input_stride;
  std::vector<float> input;
  std::vector<float> weights;
};

const ConvCase kWinogradCase{"winograd", {{10, 3, 1, 1, 1}, {13, 3, 1, 1, 1}}, 1, 18, 24, true};

TEST_CASE("convolution agrees with float64, whatever the thread count") {
  const ConvCase cases[] = {
      {"pointwise", {{5, 1}, {7, 1}}, 1, 19, 70},
      {"projection to 5", {{9, 1}, {7, 1}}, 1, 16, 5},
      {"projection to 16", {{9, 1}, {7, 1}}, 1, 34, 16},
      {"projection to 23", {{19, 1}, {13, 1}}, 1, 72, 23},
      {"projection to 40", {{9, 1}, {7, 1}}, 1, 50, 40},
      {"strided pointwise", {{5, 1, 2}, {8, 1, 2}}, 1, 17, 9},
      {"padded pointwise", {{3, 1, 1, 1, 0}, {3, 1, 1, 0, 2}}, 1, 17, 9},
      {"dense, many blocks", {{25, 3, 2, 1, 1}, {23, 3, 2, 0, 1}}, 1, 16, 17},
      {"dense, deep", {{7, 3, 2, 1, 1}, {9, 3, 2, 1, 1}}, 1, 37, 66},
      {"dilated", {{9, 3, 1, 2, 2, 2}, {9, 2, 1, 3, 0, 3}}, 1, 5, 33},
      {"stem", {{29, 7, 2, 3, 3}, {21, 7, 2, 3, 3}}, 1, 3, 16},
      {"patches", {{8, 4, 4}, {13, 4, 4}}, 1, 3, 20},
      {"one row of lines", {{40, 5, 1, 2, 2}}, 1, 2, 9},
      {"one window as wide as its row", {{6, 1}, {5, 5}}, 1, 2, 9},
      {"1-D", {{150, 4, 1, 1, 2}}, 1, 17, 10},
      {"3-D", {{4, 3, 1, 1, 1}, {5, 2, 2}, {6, 3, 1, 1, 1}}, 1, 16, 8},
      {"grouped", {{6, 3, 1, 1, 1}, {7, 3, 2, 1, 1}}, 3, 5, 18},
      {"grouped, many blocks", {{12, 3, 1, 1, 1}, {12, 3, 1, 1, 1}}, 2, 3, 5},
      {"narrow groups", {{4, 3, 1, 1, 1}, {27, 3, 1, 1, 1}}, 2, 19, 16},
      {"narrow groups, strided", {{6, 3, 2, 0, 1}, {19, 3, 2, 2, 0}}, 2, 6, 29},
      {"narrower groups, strided", {{5, 3, 2, 1, 1}, {15, 3, 2, 1, 1}}, 3, 7, 13},
      {"grouped pointwise", {{4, 1}, {5, 1}}, 4, 6, 7},
      {"groups of 4", {{5, 3, 1, 1, 1}, {11, 3, 1, 1, 1}}, 9, 4, 4},
      {"groups of 8, strided", {{5, 3, 2, 1, 1}, {19, 3, 2, 1, 1}}, 5, 8, 8},
      {"groups of 2, dilated", {{30, 4, 1, 2, 2, 2}}, 11, 2, 2},
      {"channel multiplier", {{6, 3, 1, 1, 1}, {6, 3, 1, 1, 1}}, 5, 1, 2},
      {"depthwise 3", {{9, 3, 1, 1, 1}, {19, 3, 1, 1, 1}}, 35, 1, 1},
      {"depthwise 3, strided", {{9, 3, 2, 0, 1}, {20, 3, 2, 0, 1}}, 16, 1, 1},
      {"depthwise 5", {{7, 5, 1, 2, 2}, {7, 5, 1, 2, 2}}, 21, 1, 1},
      {"depthwise 5, dilated", {{7, 5, 1, 4, 4, 2}, {17, 5, 1, 3, 4, 2}}, 21, 1, 1},
      {"depthwise 5, strided", {{7, 5, 2, 2, 2}, {21, 5, 2, 2, 2}}, 3, 1, 1},
      {"depthwise 7", {{3, 7, 1, 3, 3}, {10, 7, 1, 3, 3}}, 17, 1, 1},
      {"depthwise 7, strided", {{9, 7, 2, 3, 3}, {18, 7, 2, 3, 3}}, 9, 1, 1},
      {"depthwise 1-D, long", {{700, 4, 2, 3, 0, 3}}, 18, 1, 1},
      {"depthwise 3-D", {{4, 3, 1, 1, 1}, {4, 2}, {9, 3, 1, 1, 1}}, 10, 1, 1},
      {"one channel", {{6, 3}, {6, 3}}, 1, 1, 1},
      kWinogradCase,
      {"winograd, many channels", {{5, 3, 1, 0, 1}, {4, 3, 1, 2, 1}}, 1, 70, 75, true},
      {"winograd, few tiles", {{3, 3, 1, 1, 1}, {11, 3, 1, 1, 1}}, 1, 67, 24, true},
      {"winograd, many channels and tiles", {{5, 3, 1, 1, 1}, {9, 3, 1, 1, 1}}, 1, 67, 24, true},
      {"winograd, many tiles", {{32, 3}, {31, 3}}, 1, 4, 16, true},
      {"winograd, 1-D", {{45, 3, 1, 1, 1}}, 1, 19, 40, true},
      {"winograd, 1-D, dilated", {{50, 5, 1, 6, 6, 3}}, 1, 30, 16, true},
      {"winograd, down the columns only", {{9, 3, 1, 1, 1}, {7, 3, 2, 1, 1}}, 1, 9, 16, true},
      {"winograd, 3-D", {{3, 3, 1, 1, 1}, {5, 3, 1, 1, 1}, {6, 3, 1, 1, 0}}, 1, 23, 16, true},
      {"winograd, dilated", {{11, 3, 1, 2, 2, 2}, {7, 3, 1, 5, 5, 5}}, 1, 6, 16, true},
      {"winograd, 5x2", {{7, 5, 1, 2, 2}, {9, 2}}, 1, 6, 16, true},
      {"winograd, stem", {{19, 7, 2, 3, 3}, {33, 7, 2, 3, 3}}, 1, 3, 16, true},
      {"winograd, stride 4", {{20, 11, 4, 2, 2}, {51, 11, 4, 2, 2}}, 1, 5, 16, true},
      {"winograd, grouped", {{6, 3, 1, 1, 1}, {7, 3, 1, 1, 1}}, 3, 5, 18, true},
  };
  for (const ConvCase& sizes : cases) {
    INFO(std::string(sizes.name));
    ConvProblem(sizes, true).check(sizes.winograd, 1e-5);
    ConvProblem(sizes, false, Activation::clip(-1, kInfinite)).check(sizes.winograd, 1e-5);
    ConvProblem(sizes, false, {.kind = Activation::Kind::leaky_relu, .alpha = 0.5F}).check(sizes.winograd, 1e-5);
  }
}

TEST_CASE("an extreme input or weight reaches only the outputs that read it") {
  const ConvCase cases[] = {kWinogradCase,
                            {"winograd, 1-D, dilated", {{60, 3, 1, 2, 2, 2}}, 1, 18, 24, true},
                            {"winograd, stem", {{11, 7, 2, 3, 3}, {27, 7, 2, 3, 3}}, 1, 3, 24, true},
                            {"depthwise", {{6, 3, 1, 1, 1}, {9, 3, 1, 1, 1}}, 18, 1, 1},
                            {"depthwise, dilated", {{5, 3, 1, 2, 2, 2}, {15, 3, 1, 2, 2, 2}}, 18, 1, 1},
                            {"narrow groups", {{6, 3, 1, 1, 1}, {9, 3, 1, 1, 1}}, 2, 3, 9},
                            {"groups of 4", {{6, 3, 1, 1, 1}, {9, 3, 1, 1, 1}}, 6, 4, 4},
                            {"stem", {{9, 3, 2, 1, 1}, {17, 3, 2, 1, 1}}, 1, 3, 16}};
  for (const ConvCase& sizes : cases) {
    for (const float extreme : {3e2F, 2e3F, 1e4F, 1e5F, 1e30F, kInfinite, kNotANumber}) {
      INFO(std::string(sizes.name), " with ", extreme);
      ConvProblem spiked(sizes, true);
      for (const int64_t pixel : {0, 31, 45, 100}) spiked.input[pixel * spiked.input_stride + 1] = extreme;
      spiked.check(sizes.winograd, 1e-4);

      ConvProblem lopsided(sizes, true);
      lopsided.weights[9] = extreme;
      lopsided.check(sizes.winograd, 1e-4);
    }
  }
}

std::vector<double> pooling_oracle(const Window& window, Pooling::Kind kind, const std::vector<float>& input,
                                   int64_t channels) {
  std::vector<double> results;
  for (int64_t index = 0; index < window.output_pixels() * channels; ++index) {
    double most = -kInfinite;
    double sum = 0;
    int64_t count = 0;
    for (int64_t tap = 0; tap < window.taps(); ++tap) {
      const int64_t source = pixel_under(window, index / channels, tap);
      if (source < 0) continue;
      const float value = input[source * channels + index % channels];
      most = std::isnan(value) || value > most ? value : most;
      sum += value;
      ++count;
    }
    results.push_back(kind == Pooling::Kind::max ? most
                                                 : sum / (kind == Pooling::Kind::average ? count : window.taps()));
  }
  return results;
}

TEST_CASE("pooling agrees with float64, NaN included") {
  const std::vector<Slide> windows[] = {
      {{9, 3, 2, 1, 1}, {11, 3, 2, 1, 1}}, {{300, 4, 1, 2, 1, 2}}, {{4, 2, 2}, {5, 3, 1, 1, 2}, {4, 2, 1, 1, 0}}};
  for (const auto& slides : windows) {
    for (const int64_t channels : {3, 83}) {
      const Window window = window_of(2, slides);
      std::vector<float> input = normal_floats(window.input_pixels() * channels, 6);
      for (size_t index = 0; index < input.size(); index += 101) input[index] = kNotANumber;
      for (const auto kind : {Pooling::Kind::max, Pooling::Kind::average, Pooling::Kind::average_with_padding}) {
        const std::vector<double> expected = pooling_oracle(window, kind, input, channels);
        for_each_target([&] {
          ThreadPool pool(2);
          std::vector<float> output(window.output_pixels() * (channels + 1), kUntouched);
          pool_windows({window, kind, channels, {input.data(), channels}, {output.data(), channels + 1}}, pool);
          check_pixels(output, expected, channels, 1, 1e-6);
        });
      }
    }
  }
}

}  // namespace
}  // namespace tinfer::kernels
