// A right operand that is packed once and used many times, in whichever form is the fastest on this CPU.
#pragma once

#include "kernels/gemm.hpp"

namespace tinfer::kernels {

/// Calls `pack_matrix` for `count` columns from `first` on, which is a multiple of `kPackedColumnStep`.
using PackColumns = FunctionRef<void(int64_t first, int64_t count, float* packed, Scratch&)>;

/// Whether the target in use can multiply bfloat16 numbers.
bool has_bf16_products();

struct WeightsFormat {
  int64_t depth;
  int64_t columns;
  bool paired = pairing_pays(depth, columns);  ///< See gemm_paired.hpp.
  bool bf16 = false;                           ///< See `PackedMatrix`. It overrides `paired`.

  static bool pairing_pays(int64_t depth, int64_t columns);
  /// Whether the products save more than it costs to round the left operand.
  static bool bf16_pays(int64_t depth, int64_t columns);

  /// In floats, and a whole number of cache lines.
  int64_t size() const;
  void pack(float* weights, ThreadPool& pool, PackColumns pack_columns) const;
  PackedMatrix matrix(const float* weights) const;
};

}  // namespace tinfer::kernels
