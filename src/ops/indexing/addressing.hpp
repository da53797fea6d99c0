// The ways in which a tensor of indices picks blocks out of another. Gathers read those blocks; scatters write them.
#pragma once

#include <cstdint>
#include <span>

#include "core/error.hpp"
#include "core/strided.hpp"
#include "tinfer/op/rules.hpp"
#include "tinfer/op/scratch.hpp"

namespace tinfer {

/// An index as a position from the front. Throws if it is out of range.
inline int64_t checked_position(int64_t index, int64_t size) {
  if (static_cast<uint64_t>(index) < static_cast<uint64_t>(size)) [[likely]]
    return index;
  if (index >= 0 || index < -size) {
    fail("the index {} is out of range for an axis of size {}", int64_t{index}, int64_t{size});
  }
  return index + size;
}

/// The elements that indices of the kind `Addressing::Kind::elements` pick.
class PickedElements {
 public:
  PickedElements(const Shape& data, const Shape& indices, int axis)
      : size_(data[axis]), stride_(dense_strides(data)[axis]), walk_(indices, {other_strides(data, axis)}) {}

  /// Calls `visit` with the position of each index from `begin` to `end`, and with the offset that it picks.
  template <class Index, class Visit>
  void for_each(const Index* indices, int64_t begin, int64_t end, Visit visit) const {
    walk_.for_each_run(begin, end, [&](const StridedWalk::Run run) {
      const auto loop = [=, size = size_](int64_t stride, int64_t step) {
        for (int64_t i = run.position, base = run.offsets[0]; i < run.position + run.count; ++i, base += step) {
          visit(i, base + checked_position(indices[i], size) * stride);
        }
      };
      const int64_t step = walk_.inner_stride(0);
      stride_ == 1 && step == 0 ? loop(1, 0) : loop(stride_, step);
    });
  }

 private:
  static Strides other_strides(const Shape& data, int axis) {
    Strides strides = dense_strides(data);
    strides[axis] = 0;
    return strides;
  }

  int64_t size_;
  int64_t stride_;
  StridedWalk walk_;
};

struct Addressing {
  enum class Kind : uint8_t {
    slices,    ///< Each index picks a slice across `axis`: Gather.
    elements,  ///< Each index replaces its own coordinate on `axis`: GatherElements and ScatterElements.
    tuples,    ///< The last axis of the indices holds coordinates from `axis` on: GatherND and ScatterND.
  };

  /// Runs of `length` elements in the data. With `slices`, they recur every `period` elements.
  struct Blocks {
    std::span<const int64_t> offsets;
    int64_t length = 1;
    int64_t period = 0;
  };

  /// States the dtype and shape of `picked`, the elements that `indices` picks from `data`.
  void rules(Rules& r, Term data, Term indices, Term picked) const;

  /// Throws if an index is out of range. The offsets are taken from `scratch`.
  Blocks locate(const Shape& data, const Tensor& indices, Scratch& scratch) const;

  Kind kind;
  int64_t axis;
};

}  // namespace tinfer
