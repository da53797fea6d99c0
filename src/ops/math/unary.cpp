#include "ops/math/unary.hpp"

#include <cmath>

#include "core/error.hpp"
#include "kernels/binary.hpp"
#include "ops/families.hpp"
#include "ops/math/symbolic.hpp"

namespace tinfer {
namespace {

using UnaryKind = kernels::UnaryFunction::Kind;

/// An attribute and its default. With no name, the value is fixed.
struct UnaryParameter {
  std::string_view name;
  float value = 0;

  float read(const Attributes& attributes) const { return name.empty() ? value : attributes.get<float>(name, value); }
};

struct UnaryEntry {
  const char* name;
  UnaryKind kind;
  DTypeSet dtypes = kFloats;
  UnaryParameter alpha;
  UnaryParameter beta;
};

constexpr UnaryEntry kUnaryOperators[] = {
    {"Abs", UnaryKind::abs, kNumbers},
    {"Acos", UnaryKind::acos},
    {"Acosh", UnaryKind::acosh},
    {"Asin", UnaryKind::asin},
    {"Asinh", UnaryKind::asinh},
    {"Atan", UnaryKind::atan},
    {"Atanh", UnaryKind::atanh},
    {"BitwiseNot", UnaryKind::bitwise_not, kIntegers},
    {"Ceil", UnaryKind::ceil},
    {"Celu", UnaryKind::celu, kFloats, {"alpha", 1}},
    {"Cos", UnaryKind::cos},
    {"Cosh", UnaryKind::cosh},
    {"Elu", UnaryKind::elu, kFloats, {"alpha", 1}, {"", 1}},
    {"Erf", UnaryKind::erf, kNumbers},
    {"Exp", UnaryKind::exp},
    {"Floor", UnaryKind::floor},
    {"HardSigmoid", UnaryKind::hard_sigmoid, kFloats, {"alpha", 0.2F}, {"beta", 0.5F}},
    {"HardSwish", UnaryKind::hard_swish},
    {"IsNaN", UnaryKind::is_nan, kFloats | kTinyFloats},
    {"LeakyRelu", UnaryKind::leaky_relu, kFloats, {"alpha", 0.01F}},
    {"Log", UnaryKind::log},
    {"Mish", UnaryKind::mish},
    {"Neg", UnaryKind::neg, kFloats | kSigned},
    {"Not", UnaryKind::logical_not, kBool},
    {"Reciprocal", UnaryKind::reciprocal},
    {"Relu", UnaryKind::relu, kFloats | kSigned},
    {"Round", UnaryKind::round},
    {"Selu", UnaryKind::elu, kFloats, {"alpha", 1.67326319F}, {"gamma", 1.05070102F}},
    {"Shrink", UnaryKind::shrink, kNumbers, {"lambd", 0.5F}, {"bias", 0}},
    {"Sigmoid", UnaryKind::sigmoid},
    {"Sign", UnaryKind::sign, kNumbers},
    {"Sin", UnaryKind::sin},
    {"Sinh", UnaryKind::sinh},
    {"Softplus", UnaryKind::softplus},
    {"Softsign", UnaryKind::softsign},
    {"Sqrt", UnaryKind::sqrt},
    {"Swish", UnaryKind::swish, kFloats, {"alpha", 1}},
    {"Tan", UnaryKind::tan},
    {"Tanh", UnaryKind::tanh},
    {"ThresholdedRelu", UnaryKind::thresholded_relu, kFloats, {"alpha", 1}},
};

Dim unary_of_dim(UnaryKind kind, const Dim& x) {
  // clang-format off
  switch (kind) {
    case UnaryKind::abs:         return max(x, -x);
    case UnaryKind::neg:         return -x;
    case UnaryKind::sign:        return min(max(x, -1), 1);
    case UnaryKind::relu:        return max(x, 0);
    case UnaryKind::logical_not: return 1 - x;
    case UnaryKind::ceil:
    case UnaryKind::floor:
    case UnaryKind::round:       return x;
    default:                     return {};
  }
  // clang-format on
}

OpPtr make_gelu(const Attributes& attributes) {
  const bool approximate = attributes.choice<bool>("approximate", {"none", "tanh"});
  return make_op<Unary>("Gelu", kFloats, kernels::UnaryFunction{approximate ? UnaryKind::gelu_tanh : UnaryKind::gelu});
}

OpPtr make_is_inf(const Attributes& attributes) {
  const auto flag = [&](std::string_view name) { return attributes.get<bool>(name, true) ? 1.0F : 0.0F; };
  return make_op<Unary>("IsInf", kFloats | kTinyFloats,
                        kernels::UnaryFunction{UnaryKind::is_inf, flag("detect_positive"), flag("detect_negative")});
}

}  // namespace

void Unary::rules(Rules& r) const {
  const auto [x] = r.inputs<1>();
  const Term y = r.output();
  r.one_of(x.dtype, dtypes_);
  r.equal(y.shape, x.shape);
  if (function_.kind == UnaryKind::is_nan || function_.kind == UnaryKind::is_inf) {
    r.equal(y.dtype, DType::boolean);
  } else {
    r.equal(y.dtype, x.dtype);
  }
  map_elements(r, y, {x}, [&](std::span<const Dim> values) { return unary_of_dim(function_.kind, values[0]); });
}

void Clip::rules(Rules& r) const {
  const auto [x, low, high] = r.inputs<3>(1);
  r.one_of(x.dtype, kNumbers);
  r.equal(r.output().dtype, x.dtype);
  r.equal(r.output().shape, x.shape);
  for (const Term& bound : {low, high}) {
    r.equal(bound.dtype, x.dtype);
    r.given(bound.shape, [&](const Dims& shape) {
      const Dim count = product(shape);
      require(decide_equal(count, 1) != false, "a bound has the shape {}, expected one element", shape);
      r.equal(count, 1);
    });
  }
  if (low.fact().rank() > 0 || high.fact().rank() > 0) return;
  map_elements(r, r.output(), {x, low ? low : x, high ? high : x},
               [&, capped = bool(high)](std::span<const Dim> values) {
                 const Dim raised = max(values[0], values[1]);
                 return capped ? min(raised, values[2]) : raised;
               });
}

void Clip::eval(Context& c) const {
  const Tensor& x = c.input(0);
  Tensor& y = c.output();
  if (x.dtype() == DType::float32) {
    const auto bound = [&](int index, float absent) {
      return c.has_input(index) ? c.input(index).item<float>() : absent;
    };
    const auto clip = kernels::Activation::clip(bound(1, -INFINITY), bound(2, INFINITY));
    if (!std::isnan(clip.alpha) && !std::isnan(clip.beta)) {
      return c.pool().for_ranges(x.size(), 1, [&](int64_t begin, int64_t end, Scratch&) {
        kernels::activate(clip, x.data<float>() + begin, y.data<float>() + begin, end - begin);
      });
    }
  }
  y.assign(x);
  if (c.has_input(1)) kernels::binary(c.pool(), kernels::BinaryFunction::max, y, c.input(1).reshaped({}), y);
  if (c.has_input(2)) kernels::binary(c.pool(), kernels::BinaryFunction::min, y, c.input(2).reshaped({}), y);
}

void register_unary(Registry& registry) {
  for (const UnaryEntry& entry : kUnaryOperators) {
    registry.add(entry.name, [&entry](const Attributes& attributes) {
      const kernels::UnaryFunction function{entry.kind, entry.alpha.read(attributes), entry.beta.read(attributes)};
      return make_op<Unary>(entry.name, entry.dtypes, function);
    });
  }
  registry.add("Gelu", make_gelu);
  registry.add("IsInf", make_is_inf);
  registry.add<Clip>("Clip");
}

}  // namespace tinfer
