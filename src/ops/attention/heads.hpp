// What the attention operators share: tensors that hold several heads, and the steps of attention as it is defined.
#pragma once

#include "kernels/copy.hpp"
#include "ops/registry.hpp"

namespace tinfer {

/// The sizes of a tensor that is either [batch, head, position, feature] or [batch, position, head * feature].
struct HeadSizes {
  Dim batch;
  Dim heads;
  Dim positions;
  Dim features;

  Dims by_head() const { return {batch, heads, positions, features}; }
  Dims by_position() const { return {batch, positions, heads * features}; }
};

/// Checks the shape of such a tensor. The number of `heads` is needed only at rank 3.
HeadSizes head_sizes(Rules& r, const Dims& shape, int64_t heads);

/// States that the keys and values suit the queries, each of their heads serving a group of query heads.
void relate_heads(Rules& r, const HeadSizes& queries, const HeadSizes& keys, const HeadSizes& values);

/// An attribute that counts heads; 0 if it is absent.
int64_t head_count(const Attributes& attributes, std::string_view name);

/// Where the elements of such a tensor lie.
struct HeadLayout {
  enum Axis : uint8_t { kBatch, kHead, kPosition, kFeature };

  HeadLayout(const Shape& tensor, int64_t heads);

  int64_t offset(int64_t batch, int64_t head, int64_t position = 0) const {
    return batch * strides[kBatch] + head * strides[kHead] + position * strides[kPosition];
  }

  Shape shape;  ///< By head.
  Strides strides;
};

/// The factor that attention gives its scores unless it is told another.
double default_attention_scale(int64_t features);

/// The whole matrix `scale * queries * keys`. Here all tensors are by head, and all float32 or all float64.
Tensor attention_scores(const Tensor& queries, const Tensor& keys, double scale, ThreadPool& pool);

/// `weights * values`.
Tensor mix_values(const Tensor& weights, const Tensor& values, ThreadPool& pool);

}  // namespace tinfer
