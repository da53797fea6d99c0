#pragma once

#include "graph/op.hpp"

namespace tinfer {

/// Packs the weights of a recurrent operator, [directions, rows, depth] of a static shape, for the GEMM kernel.
/// The result is flat: the first `split` rows of each direction in turn, and then the other rows of each.
class PackGates final : public WideningOp {
 public:
  PackGates(const Shape& shape, int64_t split) : shape_(shape), split_(split) {}

  std::string_view name() const override { return "PackGates"; }
  void rules(Rules& r) const override;

 private:
  void compute(Context& c) const override;

  Shape shape_;
  int64_t split_;
};

}  // namespace tinfer
