#include "ops/linear/fused_attention.hpp"

#include <algorithm>
#include <numeric>

#include "core/strided.hpp"

namespace tinfer {
namespace {

using enum FusedAttention::Axis;

Dims operand_sizes(const FusedAttention::Operand& operand, const Dims& input) {
  Dims sizes;
  for (const auto& place : operand.axes) sizes.push_back(place.size ? Dim(*place.size) : input[place.axis]);
  sizes[kHead] = sizes[kHead] * operand.group;
  return sizes;
}

/// An operand within its input tensor.
struct StridedOperand {
  StridedOperand(const FusedAttention::Operand& operand, const Tensor& input, const Caches& caches)
      : data(input.data<float>() + operand.offset), group(operand.group) {
    const Strides given = caches.strides(input);
    for (int axis = 0; axis < 4; ++axis) {
      const auto& place = operand.axes[axis];
      sizes[axis] = place.size ? *place.size : input.shape()[place.axis];
      strides[axis] = place.axis == place.kNowhere ? 0 : given[place.axis] * place.step;
    }
    sizes[kHead] *= group;
    if (sizes[kBatch] == 1) strides[kBatch] = 0;
  }

  kernels::StridedMatrix matrix(int64_t batch, int64_t head) const {
    return {.data = data + batch * strides[kBatch] + head / group * strides[kHead],
            .depth = sizes[kRow],
            .columns = sizes[kColumn],
            .depth_stride = strides[kRow],
            .column_stride = strides[kColumn]};
  }

  const float* data;
  int64_t group;
  std::array<int64_t, 4> sizes;
  std::array<int64_t, 4> strides;
};

/// An optional input that is broadcast to the scores.
template <class T>
struct StridedMask {
  StridedMask(const Context& c, int input, const Shape& scores, bool headless) {
    if (!c.has_input(input)) return;
    data = c.input(input).data<T>();
    const Shape& shape = c.input(input).shape();
    strides = broadcast_strides(shape, headless ? Shape{scores[kBatch], scores[kRow], scores[kColumn]} : scores);
    if (headless) strides = {strides[0], 0, strides[1]};
  }

  const T* row(int64_t batch, int64_t head, int64_t index) const {
    return data + batch * strides[kBatch] + head * strides[kHead] + index * strides[kRow];
  }

  const T* data = nullptr;
  Strides strides{0, 0, 0};
};

}  // namespace

void FusedAttention::rules(Rules& r) const {
  const auto [queries, keys, values, mask, condition] = r.inputs<5>(3);
  const Term y = r.output();
  for (const Term& term : {queries, keys, values, mask, y}) r.equal(term.dtype, DType::float32);
  r.equal(condition.dtype, DType::boolean);
  const std::array masks{mask, condition};
  r.given(queries.shape, keys.shape, values.shape, [&](const Dims& a, const Dims& b, const Dims& c) {
    const Dims q = operand_sizes(settings_.operands[kQueries], a);
    const Dims k = operand_sizes(settings_.operands[kKeys], b);
    const Dims v = operand_sizes(settings_.operands[kValues], c);
    r.equal(q[kColumn], k[kRow]);
    r.equal(k[kColumn], v[kRow]);
    const bool is_headless = settings_.layout == Layout::headless;
    Dims batch{q[kBatch]};
    for (const Dims* other : {&k, &v}) {
      batch = r.broadcast(batch, {(*other)[kBatch]});
      if (!(*other)[kHead].is(1)) r.equal((*other)[kHead], q[kHead]);
    }
    for (const Term& term : masks) {
      if (term && term.fact().rank() == (is_headless ? 3 : 4)) batch = r.broadcast(batch, {term.fact().dim(0)});
    }
    Dims scores{batch[0], q[kHead], q[kRow], k[kColumn]};
    Dims result{batch[0], q[kHead], q[kRow], v[kColumn]};
    if (settings_.layout == Layout::by_position) std::swap(result[kHead], result[kRow]);
    if (is_headless) {
      for (Dims* dims : {&scores, &result}) dims->erase(dims->begin() + kHead);
    }
    r.equal(y.shape, result);
    for (const Term& term : masks) {
      r.given(term.shape, [&](const Dims& shape) {
        r.broadcasts_to(shape, scores);
        r.equal(term.shape[-1], k[kColumn]);
      });
    }
  });
}

Dim FusedAttention::flops(const Facts& inputs, const Facts& outputs) const {
  const Dims q = operand_sizes(settings_.operands[kQueries], *inputs[kQueries].shape);
  const Dims v = operand_sizes(settings_.operands[kValues], *inputs[kValues].shape);
  return 2 * outputs[0].dim(0) * q[kHead] * q[kRow] * v[kRow] * (q[kColumn] + v[kColumn]);
}

void FusedAttention::eval_with(Context& c, const Caches& caches) const {
  const StridedOperand q(settings_.operands[kQueries], c.input(kQueries), caches);
  const StridedOperand k(settings_.operands[kKeys], c.input(kKeys), caches);
  const StridedOperand v(settings_.operands[kValues], c.input(kValues), caches);
  const int64_t batches = c.output().shape()[0];
  const int64_t heads = q.sizes[kHead];
  const int64_t rows = q.sizes[kRow];
  const int64_t positions = v.sizes[kRow];
  const int64_t features = v.sizes[kColumn];
  const Shape scores{batches, heads, rows, positions};
  const StridedMask<float> mask(c, kMask, scores, settings_.layout == Layout::headless);
  const StridedMask<bool> condition(c, kCondition, scores, settings_.layout == Layout::headless);
  const bool by_position = settings_.layout == Layout::by_position;
  const int64_t head_stride = by_position ? features : rows * features;
  const int64_t row_stride = by_position ? heads * features : features;
  float* output = c.output().data<float>();

  // In decoding, the heads of a group go together as the rows of one task, so that their keys and values are read once.
  const int64_t group = rows == 1 ? std::gcd(k.group, v.group) : 1;
  const FusedAttention::Axis along = group > 1 && q.group == 1 ? kHead : kRow;
  const int64_t step = along == kHead ? group : 1;
  const int64_t groups = heads / step;
  // With fewer heads than it takes to keep the threads busy, the queries of each are divided too.
  const int64_t threads = c.pool().threads();
  const int64_t parts = batches * heads >= 2 * threads ? 1 : std::min(threads, ceil_div(rows, kernels::kGemmRowStep));
  const int64_t cost = (rows * step / parts + 8) * positions * (q.sizes[kColumn] + features) / 16;
  c.pool().for_ranges(batches * groups * parts, cost, [&](int64_t begin, int64_t end, Scratch& scratch) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t batch = task / parts / groups;
      const int64_t head = task / parts % groups * step;
      const int64_t first = rows * (task % parts) / parts;
      kernels::ScoreFill fill = settings_.fill;
      fill.condition = condition.row(batch, head, first);
      fill.stride = condition.strides[along];
      kernels::attend({.rows = along == kHead ? group : rows * (task % parts + 1) / parts - first,
                       .queries = q.matrix(batch, head).data + first * q.strides[kRow],
                       .query_stride = q.strides[along],
                       .keys = k.matrix(batch, head),
                       .values = v.matrix(batch, head),
                       .scale = settings_.scale,
                       .mask = mask.row(batch, head, first),
                       .mask_stride = mask.strides[along],
                       .fill = fill,
                       .zero_nan_weights = settings_.zero_nan_weights,
                       .coding = settings_.coding ? &*settings_.coding : nullptr,
                       .bf16 = settings_.bf16,
                       .output = output + batch * heads * rows * features + head * head_stride + first * row_stride,
                       .output_stride = along == kHead ? head_stride : row_stride},
                      scratch);
    }
  });
}

}  // namespace tinfer
