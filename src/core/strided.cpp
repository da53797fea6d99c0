#include "core/strided.hpp"

namespace tinfer {

Strides dense_strides(const Shape& shape) {
  Strides strides = shape;
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Strides broadcast_strides(const Shape& operand, const Shape& result) {
  const Strides dense = dense_strides(operand);
  Strides strides;
  for (int axis = operand.rank() - result.rank(); axis < operand.rank(); ++axis) {
    strides.push_back(axis < 0 || operand[axis] == 1 ? 0 : dense[axis]);
  }
  return strides;
}

StridedWalk::StridedWalk(const Shape& shape, std::initializer_list<Strides> operands) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    Offsets strides{};
    std::ranges::transform(operands, strides.begin(), [&](const Strides& operand) { return operand[axis]; });
    const auto spans_axis = [&](int64_t outer, int64_t inner) { return outer == inner * shape[axis]; };
    if (!shape_.empty() && std::ranges::equal(strides_[shape_.rank() - 1], strides, spans_axis)) {
      shape_[-1] *= shape[axis];
    } else {
      shape_.push_back(shape[axis]);
    }
    strides_[shape_.rank() - 1] = strides;
  }
  if (shape_.empty()) {
    shape_.push_back(1);
    strides_[0].fill(1);
  }
}

StridedWalk::Offsets StridedWalk::locate(int64_t position, Index& index) const {
  Offsets offsets{};
  index.fill(0);
  for (int axis = shape_.rank() - 1; position != 0; --axis) {
    step(axis, position % shape_[axis], index, offsets);
    position /= shape_[axis];
  }
  return offsets;
}

}  // namespace tinfer
