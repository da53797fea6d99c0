// Layers for a GraphBuilder that follow PyTorch's conventions where ONNX's operators have others.
#pragma once

#include <cstdint>

#include "tinfer/builder.hpp"

namespace tinfer {

/// Whether the channels come before the spatial axes or after them, however many of those there are.
enum class Layout : uint8_t { nchw, nhwc };

/// Each wire has one element for each channel. Leave out `weight` and `bias` for a layer that is not affine.
struct BatchNormOptions {
  Wire weight;            ///< Ones by default.
  Wire bias;              ///< Zeros by default.
  Wire running_mean;      ///< Zeros by default.
  Wire running_variance;  ///< Ones by default.
  float epsilon = 1e-5F;
  float momentum = 0.1F;  ///< The share of the batch in the new running statistics.
  /// Whether to normalise by the batch's own statistics. It must then have at least two values for each channel.
  bool training = false;
  Layout layout = Layout::nchw;
};

/// In evaluation mode there is only `output`.
struct BatchNormResult {
  Wire output;
  Wire batch_mean;
  Wire batch_variance;  ///< The biased one.
  Wire running_mean;
  Wire running_variance;  ///< Updated with the batch's unbiased variance.
};

/// As torch.nn.BatchNorm1d, for rank 2 or 3.
TINFER_API BatchNormResult batch_norm_1d(GraphBuilder& graph, Wire x, const BatchNormOptions& options = {});
/// As torch.nn.BatchNorm2d, for rank 4.
TINFER_API BatchNormResult batch_norm_2d(GraphBuilder& graph, Wire x, const BatchNormOptions& options = {});
/// As torch.nn.BatchNorm3d, for rank 5.
TINFER_API BatchNormResult batch_norm_3d(GraphBuilder& graph, Wire x, const BatchNormOptions& options = {});

/// These drop the spatial axes: [C,H,W] gives [C], and [B,C,H,W] gives [B,C].
TINFER_API Wire global_average_pool(GraphBuilder& graph, Wire x, Layout layout = Layout::nchw);
TINFER_API Wire global_max_pool(GraphBuilder& graph, Wire x, Layout layout = Layout::nchw);
TINFER_API Wire global_min_pool(GraphBuilder& graph, Wire x, Layout layout = Layout::nchw);

}  // namespace tinfer
