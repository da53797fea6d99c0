#include "ops/attention/heads.hpp"

#include <cmath>

#include "core/error.hpp"
#include "graph/evaluate.hpp"
#include "ops/linear/matmul.hpp"

namespace tinfer {
namespace {

void require_multiple(Rules& r, const Dim& count, const Dim& heads, std::string_view what) {
  const Dim left_over = count % heads;
  require(left_over.constant().value_or(0) == 0, "{} {} do not divide among {} heads", count, what, heads);
  r.equal(left_over, 0);
}

/// The rows of a group of heads make one tall matrix against the head that they share.
Tensor multiply_grouped(const Tensor& left, const Tensor& right, bool transposed, ThreadPool& pool) {
  const Shape& shape = left.shape();
  const int64_t groups = right.shape()[1];
  const Tensor tall = left.reshaped({shape[0], groups, shape[1] / groups * shape[2], shape[3]});
  const Tensor product = evaluate(MatMul({.transpose_b = transposed, .tuned = true}), {tall, right}, pool);
  return product.reshaped({shape[0], shape[1], shape[2], product.shape()[3]});
}

}  // namespace

HeadSizes head_sizes(Rules& r, const Dims& shape, int64_t heads) {
  if (shape.size() == 4) return {.batch = shape[0], .heads = shape[1], .positions = shape[2], .features = shape[3]};
  require(shape.size() == 3, "an input has rank {}, expected 3 or 4", shape.size());
  require(heads > 0, "an input of rank 3 needs the number of its heads as an attribute");
  require_multiple(r, shape[2], heads, "features");
  return {.batch = shape[0], .heads = heads, .positions = shape[1], .features = floor_div(shape[2], Dim(heads))};
}

void relate_heads(Rules& r, const HeadSizes& queries, const HeadSizes& keys, const HeadSizes& values) {
  r.equal(keys.batch, queries.batch);
  r.equal(values.batch, queries.batch);
  r.equal(keys.features, queries.features);
  r.equal(values.heads, keys.heads);
  r.equal(values.positions, keys.positions);
  r.at_most(1, keys.heads);
  require_multiple(r, queries.heads, keys.heads, "query heads");
}

int64_t head_count(const Attributes& attributes, std::string_view name) {
  const auto heads = attributes.get<int64_t>(name, 0);
  require(heads >= 0 && heads <= kMaxSymbolValue, "the attribute '{}' is {}, expected a number of heads", name, heads);
  return heads;
}

HeadLayout::HeadLayout(const Shape& tensor, int64_t heads) : shape(tensor), strides(dense_strides(tensor)) {
  if (tensor.rank() == 4) return;
  shape = {tensor[0], heads, tensor[1], tensor[2] / heads};
  strides = {strides[0], shape[kFeature], strides[1], 1};
}

double default_attention_scale(int64_t features) { return 1 / std::sqrt(std::max<int64_t>(features, 1)); }

Tensor attention_scores(const Tensor& queries, const Tensor& keys, double scale, ThreadPool& pool) {
  Tensor scores = multiply_grouped(queries, keys, true, pool);
  dispatch_float(scores.dtype(), [&]<class T>() {
    for (T& score : scores.values<T>()) score *= static_cast<T>(scale);
  });
  return scores;
}

Tensor mix_values(const Tensor& weights, const Tensor& values, ThreadPool& pool) {
  return multiply_grouped(weights, values, false, pool);
}

}  // namespace tinfer
