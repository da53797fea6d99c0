// MatMulInteger and QLinearMatMul in all their forms. The usual ones become a QuantizedMatMul.
#pragma once

#include "kernels/integer_gemm.hpp"
#include "ops/quantized/codes.hpp"
#include "ops/registry.hpp"

namespace tinfer {

/// A matrix product of codes. It gives int32 sums or, if it is `scaled`, codes again.
class IntegerMatMul final : public Op {
 public:
  enum Role : uint8_t { kX, kXScale, kXZero, kWeights, kWeightScale, kWeightZero, kYScale, kYZero };

  /// The weights as the model has them.
  struct Weights {
    DType dtype;
    Shape shape;
  };

  explicit IntegerMatMul(bool scaled, std::optional<Weights> packed = {}) : scaled_(scaled), packed_(packed) {}

  std::string_view name() const override { return scaled_ ? "QLinearMatMul" : "MatMulInteger"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override;

  /// The number of the input that has this role; past the last input if there is none.
  int input(Role role) const;

  /// The operator that packs these weights.
  static OpPtr packer(const Weights& weights);
  /// This operator, for weights that come from `packer`.
  OpPtr with_packed(const Weights& weights) const { return make_op<IntegerMatMul>(scaled_, weights); }

 private:
  void multiply(Context& c, const Weights& weights, const uint8_t* packed) const;
  static void multiply_as_floats(Context& c);
  /// The epilogue for columns of this shape. It takes in the scale of the first input if there is only one.
  kernels::IntegerEpilogue epilogue(Context& c, const Shape& columns) const;

  bool scaled_;
  std::optional<Weights> packed_;
};

}  // namespace tinfer
