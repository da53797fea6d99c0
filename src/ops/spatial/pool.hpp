#pragma once

#include <cstdint>

#include "kernels/pooling.hpp"
#include "ops/spatial/geometry.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// MaxPool, AveragePool and LpPool. The maximum of a window that holds a NaN is NaN.
class Pool final : public WideningOp {
 public:
  enum class Kind : uint8_t { max, average, lp };

  Pool(Kind kind, const Attributes& attributes);

  std::string_view name() const override;
  std::string details() const override { return to_string(geometry); }
  void rules(Rules& r) const override;

  /// For a maximum or an average.
  kernels::Pooling::Kind kernel_kind() const;

  Kind kind;
  Geometry geometry;
  bool counts_padding = false;  ///< Whether an average takes the padding as zeros.
  bool column_major = false;    ///< Whether the indices of maxima count the first spatial axis fastest.
  double power = 2;
  bool tuned = false;  ///< Whether float32 goes to the SIMD kernel even if its channels come first.

 private:
  void compute(Context& c) const override;
};

}  // namespace tinfer
