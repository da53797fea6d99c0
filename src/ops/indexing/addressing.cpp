#include "ops/indexing/addressing.hpp"

#include <algorithm>

namespace tinfer {
namespace {

void relate_slices(Rules& r, Term data, Term indices, Term picked, int64_t indexed_axis) {
  r.given(indices.rank, [&](int index_rank) { r.equal(picked.rank, data.rank + (index_rank - 1)); });
  r.given(data.rank, indices.rank, [&](int rank, int index_rank) {
    const int indexed = normalize_axis(indexed_axis, rank);
    for (int axis = 0; axis < index_rank; ++axis) r.equal(picked.shape[indexed + axis], indices.shape[axis]);
    for (int axis = 0; axis < rank; ++axis) {
      if (axis != indexed) r.equal(picked.shape[axis < indexed ? axis : axis + index_rank - 1], data.shape[axis]);
    }
  });
}

void relate_elements(Rules& r, Term data, Term indices, Term picked, int64_t indexed_axis) {
  r.equal(indices.rank, data.rank);
  r.equal(picked.shape, indices.shape);
  r.given(data.rank, [&](int rank) {
    const int indexed = normalize_axis(indexed_axis, rank);
    for (int axis = 0; axis < rank; ++axis) {
      if (axis != indexed) r.at_most(indices.shape[axis], data.shape[axis]);
    }
  });
}

void relate_tuples(Rules& r, Term data, Term indices, Term picked, int64_t batch_rank) {
  r.given(data.rank, indices.rank, [&](int rank, int index_rank) {
    require(batch_rank >= 0 && batch_rank < std::min(rank, index_rank),
            "ranks of {} and {} leave no axis to index after {} batch axes", rank, index_rank, batch_rank);
    const std::optional<int64_t> depth = indices.shape[-1].constant();
    if (!depth) return r.defer();
    require(*depth <= rank - batch_rank, "the indices have {} coordinates, for {} axes", *depth, rank - batch_rank);
    const int block_rank = rank - static_cast<int>(batch_rank + *depth);
    r.equal(picked.rank, index_rank - 1 + block_rank);
    for (int axis = 0; axis < batch_rank; ++axis) r.equal(indices.shape[axis], data.shape[axis]);
    for (int axis = 0; axis < index_rank - 1; ++axis) r.equal(picked.shape[axis], indices.shape[axis]);
    for (int axis = -block_rank; axis < 0; ++axis) r.equal(picked.shape[axis], data.shape[axis]);
  });
}

template <class Index>
Addressing::Blocks locate_slices(const Shape& data, std::span<const Index> indices, int axis, Scratch& scratch) {
  const int64_t size = data[axis];
  const int64_t length = data.product(axis + 1, data.rank());
  int64_t* offsets = scratch.take<int64_t>(std::ssize(indices));
  std::ranges::transform(indices, offsets, [&](int64_t index) { return checked_position(index, size) * length; });
  return {.offsets = {offsets, indices.size()}, .length = length, .period = size * length};
}

template <class Index>
Addressing::Blocks locate_elements(const Shape& data, const Index* indices, const Shape& shape, int axis,
                                   Scratch& scratch) {
  const int64_t count = shape.product();
  int64_t* offsets = scratch.take<int64_t>(count);
  PickedElements(data, shape, axis).for_each(indices, 0, count, [=](int64_t i, int64_t offset) {
    offsets[i] = offset;
  });
  return {.offsets = {offsets, static_cast<size_t>(count)}};
}

template <class Index>
Addressing::Blocks locate_tuples(const Shape& data, const Index* indices, const Shape& shape, int batch_rank,
                                 Scratch& scratch) {
  const int block_axis = batch_rank + static_cast<int>(shape[-1]);
  const int64_t length = data.product(block_axis, data.rank());
  const int64_t count = shape.product(0, shape.rank() - 1);
  const int64_t per_batch = shape.product(batch_rank, shape.rank() - 1);
  int64_t* offsets = scratch.take<int64_t>(count);
  for (int64_t i = 0; i < count; ++i) {
    int64_t block = batch_rank > 0 ? i / per_batch : 0;
    for (int axis = batch_rank; axis < block_axis; ++axis) {
      block = block * data[axis] + checked_position(*indices++, data[axis]);
    }
    offsets[i] = block * length;
  }
  return {.offsets = {offsets, static_cast<size_t>(count)}, .length = length};
}

}  // namespace

void Addressing::rules(Rules& r, Term data, Term indices, Term picked) const {
  r.equal(picked.dtype, data.dtype);
  r.one_of(indices.dtype, kIndices);
  const auto relate = kind == Kind::slices ? relate_slices : kind == Kind::elements ? relate_elements : relate_tuples;
  relate(r, data, indices, picked, axis);
}

Addressing::Blocks Addressing::locate(const Shape& data, const Tensor& indices, Scratch& scratch) const {
  const int first = normalize_axis(axis, data.rank());
  Blocks blocks;
  dispatch<int64_t, int32_t>(indices.dtype(), [&]<class T>() {
    if (kind == Kind::slices) blocks = locate_slices(data, indices.values<T>(), first, scratch);
    if (kind == Kind::elements) blocks = locate_elements(data, indices.data<T>(), indices.shape(), first, scratch);
    if (kind == Kind::tuples) blocks = locate_tuples(data, indices.data<T>(), indices.shape(), first, scratch);
  });
  return blocks;
}

}  // namespace tinfer
