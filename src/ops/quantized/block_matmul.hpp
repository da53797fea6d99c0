// The operators that the optimizer puts in place of a product with block-quantised weights.
#pragma once

#include "kernels/block_gemm.hpp"
#include "ops/registry.hpp"

namespace tinfer {

/// Packs codes, scales and optional zero points, each a matrix with a row for each column, for BlockMatMul.
class PackBlocks final : public Op {
 public:
  PackBlocks(const kernels::BlockFormat& format, int64_t source_block) : format_(format), source_block_(source_block) {}

  std::string_view name() const override { return "PackBlocks"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

 private:
  kernels::BlockFormat format_;
  int64_t source_block_;
};

/// `activation(x * weights + bias + residual) * gate` over the last axis of `x`. The last three inputs are optional.
class BlockMatMul final : public WideningOp {
 public:
  enum Input : uint8_t { kX, kWeights, kBias, kResidual, kGate, kInputCount };

  struct Settings {
    kernels::BlockFormat format;
    bool may_round;
    kernels::Activation activation;
  };

  explicit BlockMatMul(const Settings& settings) : settings_(settings) {}

  const Settings& settings() const { return settings_; }

  std::string_view name() const override { return "BlockMatMul"; }
  std::string details() const override;
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override;

 private:
  void compute(Context& c) const override;

  Settings settings_;
};

}  // namespace tinfer
