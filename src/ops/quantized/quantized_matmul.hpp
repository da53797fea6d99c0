// The operators that the optimizer puts in place of a quantised product with constant weights, however it was written.
#pragma once

#include "kernels/integer_gemm.hpp"
#include "ops/registry.hpp"

namespace tinfer {

/// Packs a matrix of bytes into a flat tensor for QuantizedMatMul.
class PackByteWeights final : public Op {
 public:
  /// A `transposed` matrix is given as columns by depth.
  PackByteWeights(const kernels::PackedBytes& layout, bool transposed) : layout_(layout), transposed_(transposed) {}

  std::string_view name() const override { return "PackByteWeights"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

 private:
  kernels::PackedBytes layout_;
  bool transposed_;
};

/// The integer GEMM over the last axis of `x`, from bytes to float32 or to bytes again. An `x` of float32 is first
/// quantised, each row over its own range.
class QuantizedMatMul final : public Op {
 public:
  /// Those after `kScales` are optional. The scale and zero point of `x` are scalars, which may differ between runs.
  /// The zero points of the weights are int32. The residual is float32, or bytes as the epilogue describes them.
  enum Input : uint8_t { kX, kWeights, kScales, kXScale, kXZero, kWeightZeros, kBias, kResidual, kInputCount };

  struct Settings {
    kernels::PackedBytes layout;
    kernels::IntegerEpilogue epilogue;  ///< But for what the inputs and the next two members give.
    DType result = DType::float32;
    float result_step = 1;  ///< The scale of a result of bytes.
  };

  explicit QuantizedMatMul(const Settings& settings) : settings_(settings) {}

  const Settings& settings() const { return settings_; }

  std::string_view name() const override { return "QuantizedMatMul"; }
  std::string details() const override;
  void rules(Rules& r) const override;
  void eval(Context& c) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override;

 private:
  kernels::IntegerEpilogue epilogue(Context& c) const;

  Settings settings_;
};

}  // namespace tinfer
