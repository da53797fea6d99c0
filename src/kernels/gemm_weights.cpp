#include "kernels/gemm_weights.hpp"

#include <algorithm>

#include "kernels/gemm_paired.hpp"
#include "kernels/target.hpp"

namespace tinfer::kernels {

bool WeightsFormat::pairing_pays(int64_t depth, int64_t columns) {
  // Each row of the left operand must be prepared, which smaller weights do not pay for.
  return depth >= 96 && columns >= 96 && depth * columns >= 20480 && active_target >= Target::avx2 &&
         has_separate_adders();
}

int64_t WeightsFormat::size() const { return paired ? PairedLayout(depth).size(columns) : packed_size(depth, columns); }

void WeightsFormat::pack(float* weights, ThreadPool& pool, PackColumns pack_columns) const {
  if (paired) return pack_paired(depth, columns, weights, pool, pack_columns);
  const int64_t steps = ceil_div(columns, kPackedColumnStep);
  pool.for_ranges(steps, depth * kPackedColumnStep, [&](int64_t begin, int64_t end, Scratch& scratch) {
    for (int64_t first = begin * kPackedColumnStep; first < end * kPackedColumnStep; first += kPackedColumnStep) {
      const Scratch::Frame frame(scratch);
      pack_columns(first, std::min(kPackedColumnStep, columns - first), weights + first * depth, scratch);
    }
  });
}

PackedMatrix WeightsFormat::matrix(const float* weights) const {
  if (!paired) return {.data = weights, .depth = depth, .columns = columns};
  return {.data = weights + PairedLayout(depth).size(0), .depth = depth, .columns = columns, .energies = weights};
}

}  // namespace tinfer::kernels
