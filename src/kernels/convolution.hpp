// Float32 convolution of channels-last images. An output has the same bits for any number of threads.
#pragma once

#include <cstdint>

#include "kernels/activation.hpp"
#include "kernels/window.hpp"
#include "tinfer/op/thread_pool.hpp"

namespace tinfer::kernels {

/// The sizes of a convolution's weights.
struct Filter {
  int64_t groups = 1;
  int64_t inputs;   ///< Input channels in each group.
  int64_t outputs;  ///< Output channels in each group.
  int64_t taps;
  /// From `may_suit_winograd`. The weights are then packed so that Winograd's method can read them too.
  bool winograd = false;
  /// Whether it is a stem: it has one group, no residual, and an input that is channels-first. See planar.hpp.
  bool reads_planes = false;
  /// With `reads_planes`: whether the input is channels-last instead, and is taken apart into planes a row at a time.
  bool splits_pixels = false;
  /// Whether both its input and its output are channels-first, and it has no residual. See plane_products.hpp.
  bool on_planes = false;
  /// Whether the weights, and the input on its way to them, are rounded to bfloat16. Only if `bf16_pays`.
  bool bf16 = false;
  /// With `bf16`: whether the weights are packed for winograd_bf16.hpp, and for nothing else.
  bool small_tiles = false;

  /// Whether its kernel is a matrix product, with weights that can be packed from any `WeightOrder`.
  bool is_product() const { return !reads_planes && !on_planes && !small_tiles && !is_depthwise(); }
  /// Whether each group has as many outputs as inputs, and so few that several groups share a vector.
  bool is_depthwise() const { return inputs == outputs && (inputs == 1 || (groups > 1 && 8 % inputs == 0)); }
  int64_t input_channels() const { return groups * inputs; }
  int64_t output_channels() const { return groups * outputs; }
  int64_t depth() const { return taps * inputs; }

  /// Whether its kernel has a form for bfloat16 that is faster.
  bool bf16_pays() const;

  /// The number of floats that the packed weights take.
  int64_t packed_size() const;
};

/// The axes of weights before they are packed: outputs of all groups, inputs, and taps. ONNX has the first order,
/// TFLite the second, and TensorFlow the third.
enum class WeightOrder : uint8_t { oit, oti, tio };

/// Packs weights, each output channel times its `scale` if there is one. See `Filter::is_product` for the order.
void pack_filter(const Filter& filter, const float* weights, const float* scale, float* packed, ThreadPool& pool,
                 WeightOrder order = WeightOrder::oit);

/// `output = activation(convolution(input) + bias + residual)`. The bias and the residual are optional.
struct Convolution {
  const Window& window;
  Filter filter;
  const float* weights;  ///< From `pack_filter`.
  const float* bias = nullptr;
  Pixels<const float> input;
  Pixels<const float> residual;
  Pixels<float> output;
  Activation activation;
  /// Optional, for a depthwise filter: the sum of the pixels of each output row, in whole cache lines.
  Pixels<float> row_sums;
  bool sparse = false;      ///< From `is_sparse`.
  bool bf16_input = false;  ///< For a pointwise filter in bfloat16. See `GemmRows::bf16`.
};

/// Whether skipping the zeros of the input would pay, to judge by a few of its pixels. It changes the rounding, so
/// it is decided once for a whole image.
bool is_sparse(const Convolution& conv, FunctionRef<const float*(int64_t pixel)> input);

/// The part of a convolution that one of its groups computes.
Convolution group_of(Convolution conv, int64_t group);

/// Computes the whole output by the fastest method for its sizes.
void convolve(const Convolution& convolution, ThreadPool& pool);

/// Computes the output pixels from `begin` up to `end` on the calling thread, reading only the rows under them.
/// A stem, narrow groups, or a depthwise filter of two axes, may be given only whole rows.
void convolve_pixels(const Convolution& convolution, int64_t begin, int64_t end, Scratch& scratch);

/// Computes directly the output pixels that have a mark.
void convolve_marked_pixels(const Convolution& convolution, const bool* marks, ThreadPool& pool);

}  // namespace tinfer::kernels
