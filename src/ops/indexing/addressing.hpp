// The ways in which a tensor of indices picks blocks out of another. Gathers read those blocks; scatters write them.
#pragma once

#include <cstdint>
#include <span>

#include "core/memory.hpp"
#include "inference/rules.hpp"

namespace tinfer {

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
