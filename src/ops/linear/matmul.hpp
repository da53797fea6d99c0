#pragma once

#include "ops/registry.hpp"

namespace tinfer {

/// NumPy's `matmul`. Either operand may be marked as having its last two axes exchanged.
class MatMul final : public WideningOp {
 public:
  struct Settings {
    bool transpose_a = false;
    bool transpose_b = false;
    bool tuned = false;  ///< Whether floats go to the GEMM kernels rather than to the plain loops.
  };

  explicit MatMul(Settings settings) : settings_(settings) {}
  explicit MatMul(const Attributes& attributes);

  const Settings& settings() const { return settings_; }

  std::string_view name() const override { return "MatMul"; }
  std::string details() const override;
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override;

  void relate_shapes(Rules& r, Term a, Term b, Term y) const;

 private:
  void compute(Context& c) const override;

  Settings settings_;
  bool only_matrices_ = false;  // As for a Gemm.
};

}  // namespace tinfer
