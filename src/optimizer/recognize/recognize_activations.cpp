// GELU, SiLU, hard-swish and Mish are each x times a gate of x. Exporters and model authors group the factors and
// expand the gate's argument in many ways, so both are brought to a normal form before they are compared.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

using kernels::Activation;
using kernels::BinaryFunction;
using UnaryKind = kernels::UnaryFunction::Kind;

/// No known spelling nests deeper, and the search must stay short on any graph.
constexpr int kDeepestSpelling = 6;

struct GatedProduct {
  double coefficient = 1;
  std::vector<ValueId> factors;

  /// A value with other uses, as x has, is one factor.
  void multiply(const Graph& graph, ValueId value, int depth) {
    const bool opens = depth == 0 || (depth < kDeepestSpelling && graph.use_count(value) == 1);
    if (const auto scalar = graph.fact(value).scalar()) {
      coefficient *= *scalar;
    } else if (const auto operands = match_binary(graph, value, BinaryFunction::mul); operands && opens) {
      for (const ValueId operand : *operands) multiply(graph, operand, depth + 1);
    } else if (const auto quotient = match_with_scalar(graph, value, BinaryFunction::div); quotient && opens) {
      coefficient /= quotient->scalar;
      multiply(graph, quotient->operand, depth + 1);
    } else if (const auto negated = match_unary(graph, value, UnaryKind::neg); negated && opens) {
      coefficient = -coefficient;
      multiply(graph, *negated, depth + 1);
    } else {
      factors.push_back(value);
    }
  }
};

/// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

std::optional<Cubic> multiply_cubics(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

/// `value` as a polynomial in `x`. Only positive constants count, so no term can cancel an infinity in another.
std::optional<Cubic> as_cubic(const Graph& graph, ValueId value, ValueId x, int depth = 0) {
  if (value == x) return Cubic{0, 1};
  if (const auto scalar = graph.fact(value).scalar()) return *scalar > 0 ? std::optional(Cubic{*scalar}) : std::nullopt;
  if (depth == kDeepestSpelling) return std::nullopt;
  const auto expand = [&](ValueId operand) { return as_cubic(graph, operand, x, depth + 1); };

  if (const auto power = match_with_scalar(graph, value, BinaryFunction::pow); power && power->operand == x) {
    if (power->scalar == 2) return Cubic{0, 0, 1};
    if (power->scalar == 3) return Cubic{0, 0, 0, 1};
  }
  if (const auto quotient = match_with_scalar(graph, value, BinaryFunction::div); quotient && quotient->scalar > 0) {
    const auto dividend = expand(quotient->operand);
    return dividend ? multiply_cubics(*dividend, {1 / quotient->scalar}) : std::nullopt;
  }
  const auto terms = match_binary(graph, value, BinaryFunction::add);
  const auto operands = terms ? terms : match_binary(graph, value, BinaryFunction::mul);
  auto a = operands ? expand((*operands)[0]) : std::nullopt;
  const auto b = a ? expand((*operands)[1]) : std::nullopt;
  if (!b) return std::nullopt;
  if (!terms) return multiply_cubics(*a, *b);
  std::ranges::transform(*a, *b, a->begin(), std::plus<>());
  return a;
}

/// Recognises `coefficient * gate` as a function of `x`.
struct Gate {
  const Graph& graph;
  ValueId x;
  ValueId gate;
  double coefficient;

  /// Constants are printed, and rounded to the dtype of `x`, on their way into a model.
  bool is_about(double value, double expected) const {
    const DType dtype = graph.fact(x).dtype;
    const double tolerance = dtype == DType::float32 ? 2e-6 : dtype == DType::float16 ? 0x1p-10 : 0x1p-7;
    return std::abs(value - expected) <= tolerance * std::abs(expected);
  }

  bool is_cubic(std::optional<ValueId> value, const Cubic& expected) const {
    const auto cubic = value ? as_cubic(graph, *value, x) : std::nullopt;
    return cubic && std::ranges::equal(*cubic, expected, [&](double a, double b) { return is_about(a, b); });
  }

  /// Whether it is `(1 + f(argument)) / 2`.
  bool is_sigmoid_shaped(UnaryKind f, const Cubic& argument) const {
    const auto sum = match_with_scalar(graph, gate, BinaryFunction::add);
    return sum && sum->scalar == 1 && coefficient == 0.5 && is_cubic(match_unary(graph, sum->operand, f), argument);
  }

  bool is_gelu() const { return is_sigmoid_shaped(UnaryKind::erf, {0, 1 / std::numbers::sqrt2}); }

  /// Whether it is `erfc(-x / sqrt(2)) / 2`. ONNX has to spell erfc as `1 - erf`.
  bool is_complement_gelu() const {
    const auto difference = match_binary(graph, gate, BinaryFunction::sub);
    const auto argument = difference && graph.fact((*difference)[0]).scalar() == 1
                              ? match_unary(graph, (*difference)[1], UnaryKind::erf)
                              : match_unary(graph, gate, UnaryKind::erfc);
    if (!argument || coefficient != 0.5) return false;
    GatedProduct product;
    product.multiply(graph, *argument, 0);
    return product.factors == std::vector{x} && is_about(product.coefficient, -1 / std::numbers::sqrt2);
  }

  bool is_tanh_gelu() const {
    const double slope = std::sqrt(2 / std::numbers::pi);
    return is_sigmoid_shaped(UnaryKind::tanh, {0, slope, 0, slope * 0.044715});
  }

  bool is_hard_swish() const {
    const Node* node = graph.producer(gate);
    const Activation f = node ? activation_of(graph, *node).value_or(Activation()) : Activation();
    if (f.kind == Activation::Kind::hard_sigmoid) {
      return coefficient == 1 && node->input(0) == x && is_about(f.alpha, 1.0 / 6) && f.beta == 0.5;
    }
    return f.kind == Activation::Kind::clip && f.alpha == 0 && is_about(coefficient * f.beta, 1) &&
           is_cubic(node->input(0), {f.beta / 2.0, f.beta / 6.0});
  }

  bool is_mish() const {
    const auto ramp = match_unary(graph, gate, UnaryKind::tanh);
    return coefficient == 1 && ramp && match_unary(graph, *ramp, UnaryKind::softplus) == x;
  }

  /// The alpha of `sigmoid(alpha * x)`.
  std::optional<float> swish_slope() const {
    const auto argument = match_unary(graph, gate, UnaryKind::sigmoid);
    const auto cubic = argument && coefficient == 1 ? as_cubic(graph, *argument, x) : std::nullopt;
    if (!cubic || *cubic != Cubic{0, (*cubic)[1]}) return std::nullopt;
    return static_cast<float>((*cubic)[1]);
  }
};

/// `x` times the gate as one operator, or kNoValue.
ValueId add_gated_activation(Patch& patch, const Gate& gate) {
  if (gate.is_gelu() || gate.is_complement_gelu()) return patch.add("Gelu", {gate.x});
  if (gate.is_tanh_gelu()) return patch.add("Gelu", {gate.x}, {{"approximate", std::string("tanh")}});
  if (gate.is_hard_swish()) return patch.add("HardSwish", {gate.x});
  if (gate.is_mish()) return patch.add("Mish", {gate.x});
  const auto slope = gate.swish_slope();
  return slope ? patch.add("Swish", {gate.x}, {{"alpha", *slope}}) : kNoValue;
}

}  // namespace

void recognize_activations(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  const ValueId y = node.output();
  // In float64, the rounding of the constants would show in the answer.
  if (!(kHalfFloats | DTypeSet{DType::float32}).contains(graph.fact(y).dtype) || graph.fact(y).rank() < 0) return;
  GatedProduct product;
  product.multiply(graph, y, 0);
  if (product.factors.size() != 2) return;
  for (const int first : {0, 1}) {
    const Gate gate{graph, product.factors[first], product.factors[1 - first], product.coefficient};
    if (graph.fact(gate.x).rank() != graph.fact(y).rank()) continue;  // A constant of one element has added axes.
    if (const ValueId fused = add_gated_activation(patch, gate); fused != kNoValue) return patch.replace(y, fused);
  }
}

}  // namespace tinfer
