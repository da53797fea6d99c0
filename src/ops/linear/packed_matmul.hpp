// The operators that the optimizer puts in place of a product with constant weights.
#pragma once

#include "kernels/activation.hpp"
#include "ops/registry.hpp"

namespace tinfer {

/// Packs matrices of one depth, side by side, into a flat float32 tensor for PackedMatMul. The inputs come in pairs: a
/// matrix of a static shape, and optional factors for its columns. All but the last are a multiple of
/// `kPackedColumnStep` wide.
class PackWeights final : public WideningOp {
 public:
  static constexpr DTypeSet kTypes = kHalfFloats | DTypeSet{DType::float32};

  /// `transposed` matrices are given as columns by depth.
  explicit PackWeights(bool transposed, bool bf16 = false) : transposed_(transposed), bf16_(bf16) {}

  bool transposed() const { return transposed_; }

  std::string_view name() const override { return "PackWeights"; }
  void rules(Rules& r) const override;

 private:
  void compute(Context& c) const override;

  int depth_axis() const { return transposed_ ? -1 : -2; }
  int column_axis() const { return transposed_ ? -2 : -1; }

  bool transposed_;
  bool bf16_;
};

/// `activation(x * weights + bias + residual)` over the last axis of `x`. Bias and residual are optional.
class PackedMatMul final : public WideningOp {
 public:
  enum Input : uint8_t { kX, kWeights, kBias, kResidual };

  struct Settings {
    int64_t depth;
    int64_t columns;
    kernels::Activation activation;
    bool bf16 = false;
  };

  explicit PackedMatMul(Settings settings) : settings_(settings) {}

  const Settings& settings() const { return settings_; }

  std::string_view name() const override { return "PackedMatMul"; }
  std::string details() const override;
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override;

 private:
  void compute(Context& c) const override;

  Settings settings_;
};

}  // namespace tinfer
