// Other implementations of the heavy float32 work: a BLAS, a vendor's library, an accelerator.
//
// A task is offered once, at load, with null pointers and with kAnySize for each size that only a run can tell. To
// accept it is to promise to run it for every value of those. A task that is run has been validated: each size is at
// least 1, they agree with each other, the arrays are dense and row-major, and the output overlaps no input.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tinfer/op/thread_pool.hpp"

namespace tinfer {

inline constexpr int64_t kAnySize = -1;

/// `c = a * b`.
struct GemmTask {
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  bool transpose_a = false;
  bool transpose_b = false;
  const float* a = nullptr;  ///< [rows, depth], or [depth, rows] if transposed.
  const float* b = nullptr;  ///< [depth, columns], or [columns, depth] if transposed.
  float* c = nullptr;        ///< [rows, columns].
};

/// ONNX's Conv, over any number of spatial axes.
struct ConvolutionTask {
  /// Tap `t` of output `o` reads the input at `o * stride + t * dilation - pad_before`, or zero outside it.
  struct Axis {
    int64_t input = 0;
    int64_t output = 0;
    int64_t kernel = 0;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad_before = 0;
  };

  int64_t batch = 0;
  int64_t input_channels = 0;
  int64_t output_channels = 0;
  int64_t groups = 1;
  std::span<const Axis> axes;
  const float* x = nullptr;        ///< [batch, input_channels, input...].
  const float* weights = nullptr;  ///< [output_channels, input_channels / groups, kernel...].
  const float* bias = nullptr;     ///< [output_channels], or null.
  float* y = nullptr;              ///< [batch, output_channels, output...].
};

/// `y = (x - mean) / sqrt(variance + epsilon) * scale + bias`, with one of each parameter for each channel.
struct BatchNormTask {
  int64_t outer = 0;
  int64_t channels = 0;
  int64_t inner = 0;
  float epsilon = 0;
  const float* x = nullptr;  ///< [outer, channels, inner], as is `y`.
  const float* scale = nullptr;
  const float* bias = nullptr;
  const float* mean = nullptr;
  const float* variance = nullptr;
  float* y = nullptr;
};

/// Override a pair of methods for each kind of task to take; the others are declined. Several sessions may call one
/// backend at once. It must write every element of the output, which is not initialised. `pool` has the session's
/// threads, and what is taken from its scratch is given back after the call.
class TINFER_API Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;

  virtual bool accepts_gemm(const GemmTask& /*offer*/) const { return false; }
  virtual void gemm(const GemmTask& task, ThreadPool& pool) const;

  virtual bool accepts_convolution(const ConvolutionTask& /*offer*/) const { return false; }
  virtual void convolution(const ConvolutionTask& task, ThreadPool& pool) const;

  virtual bool accepts_batch_norm(const BatchNormTask& /*offer*/) const { return false; }
  virtual void batch_norm(const BatchNormTask& task, ThreadPool& pool) const;
};

struct GradeOptions {
  int tasks = 100;  ///< Of each kind.
  uint32_t seed = 1;
  int threads = 2;
};

struct BackendGrade {
  int offered = 0;
  int accepted = 0;
  std::vector<std::string> failures;  ///< For each task that went wrong, its shapes and the first fault.

  /// A backend that accepts nothing has shown nothing, and so does not pass.
  bool passed() const { return accepted > 0 && failures.empty(); }
};

/// Compares a backend with the plain path on seeded tasks of odd shapes, some with NaN and infinity.
TINFER_API BackendGrade grade_backend(const std::shared_ptr<const Backend>& backend, const GradeOptions& options = {});

}  // namespace tinfer
