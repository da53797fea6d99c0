#pragma once

#include <optional>
#include <vector>

#include "kernels/activation.hpp"
#include "tinfer/op/attributes.hpp"

namespace tinfer {

/// One of the activations that a recurrent cell can be given.
class GateFunction {
 public:
  /// The functions of these names. Each takes from `alphas` and `betas`, in turn, the parameters that it has.
  static std::vector<GateFunction> parse(const Strings& names, const Floats& alphas, const Floats& betas);

  /// This function by the vector kernel, if there is one for it.
  GateFunction tuned() const;

  void apply(const float* x, float* y, int64_t count) const;
  void apply(const double* x, double* y, int64_t count) const;

 private:
  double (*function_)(double x, double alpha, double beta);
  float alpha_;
  float beta_;
  kernels::Activation kernel_;
  bool tuned_ = false;
};

}  // namespace tinfer
