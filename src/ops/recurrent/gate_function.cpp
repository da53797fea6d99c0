#include "ops/recurrent/gate_function.hpp"

#include <strings.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace tinfer {
namespace {

using GateKernel = kernels::Activation::Kind;

struct GateDefinition {
  const char* name;
  double (*function)(double x, double alpha, double beta);
  GateKernel kernel = GateKernel::none;
  int parameters = 0;
  float alpha = 0;
  float beta = 0;
};

constexpr GateDefinition kGateDefinitions[] = {
    {"Sigmoid", [](double x, double, double) { return 1 / (1 + std::exp(-x)); }, GateKernel::sigmoid},
    {"Tanh", [](double x, double, double) { return std::tanh(x); }, GateKernel::tanh},
    {"Relu", [](double x, double, double) { return x < 0 ? 0 : x; }, GateKernel::clip, 0, 0, INFINITY},
    {"LeakyRelu", [](double x, double a, double) { return x < 0 ? a * x : x; }, GateKernel::leaky_relu, 1, 0.01F},
    {"HardSigmoid", [](double x, double a, double b) { return std::clamp(a * x + b, 0.0, 1.0); },
     GateKernel::hard_sigmoid, 2, 0.2F, 0.5F},
    {"Affine", [](double x, double a, double b) { return a * x + b; }, GateKernel::none, 2, 1, 0},
    {"ScaledTanh", [](double x, double a, double b) { return a * std::tanh(b * x); }, GateKernel::none, 2, 1, 1},
    {"ThresholdedRelu", [](double x, double a, double) { return x < a ? 0 : x; }, GateKernel::none, 1, 1},
    {"Elu", [](double x, double a, double) { return x < 0 ? a * std::expm1(x) : x; }, GateKernel::none, 1, 1},
    {"Softsign", [](double x, double, double) { return x / (1 + std::abs(x)); }},
    {"Softplus", [](double x, double, double) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }},
};

const GateDefinition& find_gate_definition(const std::string& name) {
  for (const GateDefinition& definition : kGateDefinitions) {
    if (strcasecmp(definition.name, name.c_str()) == 0) return definition;
  }
  fail("'{}' is not an activation of recurrent operators, such as Sigmoid, Tanh or Relu", name);
}

}  // namespace

std::vector<GateFunction> GateFunction::parse(const Strings& names, const Floats& alphas, const Floats& betas) {
  std::vector<GateFunction> functions;
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  for (const std::string& name : names) {
    const GateDefinition& definition = find_gate_definition(name);
    GateFunction& function = functions.emplace_back();
    function.function_ = definition.function;
    function.alpha_ = definition.parameters >= 1 && alpha != alphas.end() ? *alpha++ : definition.alpha;
    function.beta_ = definition.parameters >= 2 && beta != betas.end() ? *beta++ : definition.beta;
    function.kernel_ = {.kind = definition.kernel, .alpha = function.alpha_, .beta = function.beta_};
  }
  return functions;
}

GateFunction GateFunction::tuned() const {
  GateFunction function = *this;
  function.tuned_ = !kernel_.is_none();
  return function;
}

void GateFunction::apply(const float* x, float* y, int64_t count) const {
  if (tuned_) return kernels::activate(kernel_, x, y, count);
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<float>(function_(x[i], alpha_, beta_));
}

void GateFunction::apply(const double* x, double* y, int64_t count) const {
  for (int64_t i = 0; i < count; ++i) y[i] = function_(x[i], alpha_, beta_);
}

}  // namespace tinfer
