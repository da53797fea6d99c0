#pragma once

#include "core/error.hpp"
#include "ops/spatial/conv.hpp"

namespace tinfer {

/// A 2-D PackedConv that reads planes, and the channels-last MaxPool after it. The inputs are the convolution's.
class PooledStem final : public WideningOp {
 public:
  PooledStem(PackedConv stem, Geometry pool) : stem_(std::move(stem)), pool_(std::move(pool)) {}

  const PackedConv& stem() const { return stem_; }
  const Geometry& pool() const { return pool_; }

  std::string_view name() const override { return "PooledStem"; }
  std::string details() const override { return format("{}; {}", stem_.details(), to_string(pool_)); }
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override {
    return stem_.flops(inputs, outputs) * pool_.stride(0) * pool_.stride(1);
  }

 private:
  void compute(Context& c) const override;

  PackedConv stem_;
  Geometry pool_;
};

}  // namespace tinfer
