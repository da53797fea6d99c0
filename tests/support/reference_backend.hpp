#pragma once

#include <cmath>

#include "tinfer/backend.hpp"

namespace tinfer {

/// Every task, straight from its definition in backend.hpp.
class ReferenceBackend : public Backend {
 public:
  std::string_view name() const override { return "reference"; }
  bool accepts_gemm(const GemmTask&) const override { return true; }
  bool accepts_convolution(const ConvolutionTask&) const override { return true; }
  bool accepts_batch_norm(const BatchNormTask&) const override { return true; }

  void gemm(const GemmTask& task, ThreadPool&) const override {
    for (int64_t row = 0; row < task.rows; ++row) {
      for (int64_t column = 0; column < task.columns; ++column) {
        double sum = 0;
        for (int64_t k = 0; k < task.depth; ++k) {
          sum += multiply(task.a[task.transpose_a ? k * task.rows + row : row * task.depth + k],
                          task.b[task.transpose_b ? column * task.depth + k : k * task.columns + column]);
        }
        task.c[row * task.columns + column] = static_cast<float>(sum);
      }
    }
  }

  void convolution(const ConvolutionTask& task, ThreadPool&) const override {
    int64_t pixels = 1;
    for (const auto& axis : task.axes) pixels *= axis.output;
    const int64_t inputs = task.input_channels / task.groups;
    for (int64_t index = 0; index < task.batch * task.output_channels * pixels; ++index) {
      const int64_t channel = index / pixels % task.output_channels;
      const int64_t first_plane = index / pixels / (task.output_channels / task.groups) * inputs;
      double sum = task.bias == nullptr ? 0 : task.bias[channel];
      for (int64_t input = 0; input < inputs; ++input) {
        sum += sum_window(task, 0, index % pixels, pixels, first_plane + input, channel * inputs + input);
      }
      task.y[index] = static_cast<float>(sum);
    }
  }

  void batch_norm(const BatchNormTask& task, ThreadPool&) const override {
    for (int64_t index = 0; index < task.outer * task.channels * task.inner; ++index) {
      const int64_t c = index / task.inner % task.channels;
      const float deviation = std::sqrt(task.variance[c] + task.epsilon);
      task.y[index] = (task.x[index] - task.mean[c]) / deviation * task.scale[c] + task.bias[c];
    }
  }

 protected:
  virtual double multiply(double a, double b) const { return a * b; }

 private:
  /// The sum over the axes from `first` on, which have `pixels` outputs. `x` and `w` index the axes before them.
  double sum_window(const ConvolutionTask& task, size_t first, int64_t pixel, int64_t pixels, int64_t x,
                    int64_t w) const {
    if (first == task.axes.size()) return multiply(task.x[x], task.weights[w]);
    const auto& axis = task.axes[first];
    const int64_t inner = pixels / axis.output;
    double sum = 0;
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const int64_t source = pixel / inner * axis.stride + tap * axis.dilation - axis.pad_before;
      if (source < 0 || source >= axis.input) continue;
      sum += sum_window(task, first + 1, pixel % inner, inner, x * axis.input + source, w * axis.kernel + tap);
    }
    return sum;
  }
};

}  // namespace tinfer
