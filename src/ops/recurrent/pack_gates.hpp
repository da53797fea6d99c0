#pragma once

#include "kernels/gemm_weights.hpp"
#include "ops/registry.hpp"

namespace tinfer {

/// How some gates of one direction are packed. A step has too few rows to pay for pairing the weights of the state.
inline kernels::WeightsFormat gate_format(int64_t depth, int64_t columns, bool of_state, bool bf16) {
  return {.depth = depth,
          .columns = columns,
          .paired = !of_state && kernels::WeightsFormat::pairing_pays(depth, columns),
          .bf16 = bf16 && kernels::WeightsFormat::bf16_pays(depth, columns)};
}

/// Packs the weights of a recurrent operator, [directions, rows, depth] of a static shape, for the GEMM kernel.
/// The result is flat: the first `split` rows of each direction in turn, and then the other rows of each.
class PackGates final : public WideningOp {
 public:
  PackGates(const Shape& shape, int64_t split, bool of_state, bool bf16 = false)
      : shape_(shape), split_(split), of_state_(of_state), bf16_(bf16) {}

  OpPtr in_bf16() const { return make_op<PackGates>(shape_, split_, of_state_, true); }

  std::string_view name() const override { return "PackGates"; }
  void rules(Rules& r) const override;

 private:
  void compute(Context& c) const override;
  kernels::WeightsFormat format_of(int64_t rows) const { return gate_format(shape_[2], rows, of_state_, bf16_); }

  Shape shape_;
  int64_t split_;
  bool of_state_;
  bool bf16_;
};

}  // namespace tinfer
