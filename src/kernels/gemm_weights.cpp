#include "kernels/gemm_weights.hpp"

#include <algorithm>

#include "kernels/gemm_paired.hpp"
#include "kernels/target.hpp"

namespace tinfer::kernels {

bool has_bf16_products() {
#ifdef __x86_64__
  return active_target >= Target::avx512 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

bool WeightsFormat::pairing_pays(int64_t depth, int64_t columns) {
  // Each row of the left operand must be prepared, which smaller weights do not pay for.
  return depth >= 96 && columns >= 96 && depth * columns >= 20480 && active_target >= Target::avx2 &&
         has_separate_adders();
}

bool WeightsFormat::bf16_pays(int64_t depth, int64_t columns) { return depth >= 16 && columns >= 16; }

int64_t WeightsFormat::size() const {
  if (bf16) return packed_size(ceil_div(depth, 2), columns);
  return paired ? PairedLayout(depth).size(columns) : packed_size(depth, columns);
}

void WeightsFormat::pack(float* weights, ThreadPool& pool, PackColumns pack_columns) const {
  if (paired && !bf16) return pack_paired(depth, columns, weights, pool, pack_columns);
  const int64_t steps = ceil_div(columns, kPackedColumnStep);
  pool.for_ranges(steps, depth * kPackedColumnStep, [&](int64_t begin, int64_t end, Scratch& scratch) {
    for (int64_t first = begin * kPackedColumnStep; first < end * kPackedColumnStep; first += kPackedColumnStep) {
      const Scratch::Frame frame(scratch);
      const int64_t count = std::min(kPackedColumnStep, columns - first);
      float* plain = bf16 ? scratch.take<float>(packed_size(depth, count)) : weights + first * depth;
      pack_columns(first, count, plain, scratch);
      if (bf16) round_matrix({.data = plain, .depth = depth, .columns = count}, weights + first * ceil_div(depth, 2));
    }
  });
}

PackedMatrix WeightsFormat::matrix(const float* weights) const {
  if (!paired || bf16) return {.data = weights, .depth = depth, .columns = columns, .bf16 = bf16};
  return {.data = weights + PairedLayout(depth).size(0), .depth = depth, .columns = columns, .energies = weights};
}

}  // namespace tinfer::kernels
