// TensorFlow's elementwise operators, reductions and matrix products.

#include <numbers>

#include "loaders/tensorflow/translation.hpp"
#include "ops/math/unary.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer {
namespace {

/// tinfer's names for the operators that it has, where they differ.
constexpr std::pair<std::string_view, std::string_view> kMathNames[] = {
    {"AddV2", "Add"},
    {"All", "ReduceMin"},
    {"Any", "ReduceMax"},
    {"Cumprod", "CumProd"},
    {"Cumsum", "CumSum"},
    {"EuclideanNorm", "ReduceL2"},
    {"GreaterEqual", "GreaterOrEqual"},
    {"Inv", "Reciprocal"},
    {"Invert", "BitwiseNot"},
    {"IsNan", "IsNaN"},
    {"LessEqual", "LessOrEqual"},
    {"LogicalAnd", "And"},
    {"LogicalNot", "Not"},
    {"LogicalOr", "Or"},
    {"MatrixDeterminant", "Det"},
    {"Max", "ReduceMax"},
    {"Maximum", "Max"},
    {"Mean", "ReduceMean"},
    {"Min", "ReduceMin"},
    {"Minimum", "Min"},
    {"Prod", "ReduceProd"},
    {"RealDiv", "Div"},
    {"Rint", "Round"},
    {"Sum", "ReduceSum"},
    {"FloorMod", "Mod"},
};

std::string_view own_name(const TensorFlowNode& node) {
  for (const auto& [theirs, ours] : kMathNames) {
    if (theirs == node.op) return ours;
  }
  return node.op;
}

ValueIds same(Builder& b, TensorFlowNode& node) { return {b(own_name(node), node.inputs)}; }

template <ValueId (*kFormula)(Builder&, ValueId)>
ValueIds of_one(Builder& b, TensorFlowNode& node) {
  return {kFormula(b, node.input(0))};
}

template <ValueId (*kFormula)(Builder&, ValueId, ValueId)>
ValueIds of_two(Builder& b, TensorFlowNode& node) {
  return {kFormula(b, node.input(0), node.input(1))};
}

/// A binary operator whose second operand is a number.
ValueId with_number(Builder& b, std::string_view op, ValueId x, double y) { return b(op, {x, b.number(y, x)}); }

ValueId square_of(Builder& b, ValueId x) { return b("Mul", {x, x}); }
ValueId rsqrt_of(Builder& b, ValueId x) { return b("Reciprocal", {b("Sqrt", {x})}); }
ValueId erfc_of(Builder& b, ValueId x) {
  return b(make_op<Unary>("Erfc", kFloats, kernels::UnaryFunction{kernels::UnaryFunction::Kind::erfc}), {x});
}
ValueId relu6_of(Builder& b, ValueId x) { return b("Clip", {x, b.number(0, x), b.number(6, x)}); }
ValueId is_finite_of(Builder& b, ValueId x) { return b("Not", {b("Or", {b("IsInf", {x}), b("IsNaN", {x})})}); }

// Near zero, 1 + x would lose the digits of x.
ValueId log1p_of(Builder& b, ValueId x) {
  const ValueId near = with_number(b, "Mul", b("Atanh", {b("Div", {x, with_number(b, "Add", x, 2)})}), 2);
  return b("Where", {with_number(b, "Less", b("Abs", {x}), 0.5), near, b("Log", {with_number(b, "Add", x, 1)})});
}

// Below zero it is Elu, and expm1(x) = -exp(x) * expm1(-x).
ValueId expm1_of(Builder& b, ValueId x) {
  const ValueId below = b("Elu", {b("Neg", {b("Abs", {x})})});
  return b("Where", {with_number(b, "Less", x, 0), below, b("Mul", {b("Neg", {below}), b("Exp", {x})})});
}

ValueId atan2_of(Builder& b, ValueId y, ValueId x) {
  // The reciprocal tells the sign of a zero.
  const auto is_negative = [&](ValueId v) { return with_number(b, "Less", b("Add", {v, b("Reciprocal", {v})}), 0); };
  const ValueId rise = b("Abs", {y});
  const ValueId run = b("Abs", {x});
  const ValueId acute = b("Atan", {b("Where", {b("Equal", {rise, run}), b("Sign", {rise}), b("Div", {rise, run})})});
  const ValueId angle = b("Where", {is_negative(x), b("Sub", {b.number(std::numbers::pi, x), acute}), acute});
  return b("Where", {is_negative(y), b("Neg", {angle}), angle});
}

ValueId zero_where_zero(Builder& b, ValueId test, ValueId otherwise) {
  return b("Where", {with_number(b, "Equal", test, 0), b.number(0, test), otherwise});
}

ValueId div_no_nan(Builder& b, ValueId x, ValueId y) { return zero_where_zero(b, y, b("Div", {x, y})); }
ValueId mul_no_nan(Builder& b, ValueId x, ValueId y) { return zero_where_zero(b, y, b("Mul", {x, y})); }
ValueId x_div_y(Builder& b, ValueId x, ValueId y) { return zero_where_zero(b, x, b("Div", {x, y})); }
ValueId x_log_y(Builder& b, ValueId x, ValueId y) { return mul_no_nan(b, b("Log", {y}), x); }
ValueId x_log1p_y(Builder& b, ValueId x, ValueId y) { return mul_no_nan(b, log1p_of(b, y), x); }
ValueId not_equal(Builder& b, ValueId x, ValueId y) { return b("Not", {b("Equal", {x, y})}); }
ValueId squared_difference(Builder& b, ValueId x, ValueId y) { return square_of(b, b("Sub", {x, y})); }
ValueId truncated_mod(Builder& b, ValueId x, ValueId y) { return b("Mod", {x, y}, {{"fmod", 1}}); }

ValueIds expand_shift(Builder& b, TensorFlowNode& node) {
  return {b("BitShift", node.inputs, {{"direction", std::string(node.op == "LeftShift" ? "LEFT" : "RIGHT")}})};
}

bool computes_on_floats(const TensorFlowNode& node) { return kFloats.contains(node.attributes.get<DType>("T")); }

ValueIds expand_floor_div(Builder& b, TensorFlowNode& node) {
  if (computes_on_floats(node)) return {b("Floor", {b("Div", node.inputs)})};
  return {b("Div", {b("Sub", {node.input(0), b("Mod", node.inputs)}), node.input(1)})};
}

ValueIds expand_truncate_div(Builder& b, TensorFlowNode& node) {
  const ValueId quotient = b("Div", node.inputs);
  return {computes_on_floats(node) ? b("Mul", {b("Sign", {quotient}), b("Floor", {b("Abs", {quotient})})}) : quotient};
}

ValueIds expand_add_n(Builder& b, TensorFlowNode& node) {
  ValueId sum = node.input(0);
  for (const ValueId term : std::span(node.inputs).subspan(1)) sum = b("Add", {sum, term});
  return {sum};
}

ValueIds expand_clip_by_value(Builder& b, TensorFlowNode& node) {
  return {b("Max", {b("Min", {node.input(0), node.input(2)}), node.input(1)})};
}

ValueIds expand_leaky_relu(Builder& b, TensorFlowNode& node) {
  return {b("LeakyRelu", node.inputs, {{"alpha", node.attributes.get<float>("alpha", 0.2F)}})};
}

// The range is nudged so that zero has a code.
ValueIds expand_fake_quant(Builder& b, TensorFlowNode& node) {
  const ValueId x = node.input(0);
  const ValueId low = node.has_input(1) ? node.input(1) : b.number(node.attributes.get<float>("min", -6), x);
  const ValueId high = node.has_input(1) ? node.input(2) : b.number(node.attributes.get<float>("max", 6), x);
  const int64_t bits = node.attributes.get<int64_t>("num_bits", 8);
  require(bits >= 2 && bits <= 16, "the attribute 'num_bits' is {}, expected 2 to 16", bits);
  const int first_code = node.attributes.get<bool>("narrow_range", false) ? 1 : 0;
  const ValueId first = b.number(first_code, x);
  const ValueId last = b.number((1 << bits) - 1, x);
  const auto rounded = [&](ValueId value) { return b("Floor", {with_number(b, "Add", value, 0.5)}); };

  const ValueId range = b("Sub", {high, low});
  const ValueId steps = b("Sub", {last, first});
  const ValueId scale = b("Div", {range, steps});
  const ValueId zero = rounded(b("Clip", {b("Sub", {first, div_no_nan(b, low, scale)}), first, last}));
  const ValueId code = rounded(b("Mul", {x, div_no_nan(b, steps, range)}));
  return {b("Mul", {b("Max", {b("Min", {code, b("Sub", {last, zero})}), b("Sub", {first, zero})}), scale})};
}

/// An attribute of TensorFlow's that is false by default, as tinfer's operators take it.
Attribute flag_of(const TensorFlowNode& node, std::string_view name) { return node.attributes.get<int64_t>(name, 0); }

ValueIds expand_reduction(Builder& b, TensorFlowNode& node) {
  return {b(own_name(node), {node.input(0), as_int64_list(b, node.input(1))},
            {{"keepdims", flag_of(node, "keep_dims")}, {"noop_with_empty_axes", 1}})};
}

ValueIds expand_arg_extreme(Builder& b, TensorFlowNode& node) {
  const bool of_truths = node.attributes.find<DType>("T") == DType::boolean;
  const ValueId x = of_truths ? as_int64(b, node.input(0)) : node.input(0);
  const ValueId index = b(node.op, {x}, {{"axis", constant_int(b, node, 1)}, {"keepdims", 0}});
  return {cast_to_attribute(b, node, index, "output_type", DType::int64)};
}

ValueIds expand_cumulative(Builder& b, TensorFlowNode& node) {
  return {b(own_name(node), node.inputs,
            {{"exclusive", flag_of(node, "exclusive")}, {"reverse", flag_of(node, "reverse")}})};
}

ValueIds expand_top_k(Builder& b, TensorFlowNode& node) {
  const ValueId k = node.has_input(1) ? as_int64_list(b, node.input(1)) : b.ints({node.attributes.get<int64_t>("k")});
  const ValueIds top = b.add("TopK", {node.input(0), k}, {}, 2);
  return {top[0], cast_to_attribute(b, node, top[1], "index_type", DType::int32)};
}

ValueIds expand_matmul(Builder& b, TensorFlowNode& node) {
  return {
      b("MatMul", node.inputs,
        {{"only_matrices", 1}, {"transA", flag_of(node, "transpose_a")}, {"transB", flag_of(node, "transpose_b")}})};
}

ValueIds expand_batch_matmul(Builder& b, TensorFlowNode& node) {
  if (node.attributes.has("Tout")) {
    for (ValueId& operand : node.inputs) operand = cast_to_attribute(b, node, operand, "Tout", DType::float32);
  }
  return {b("MatMul", node.inputs, {{"transA", flag_of(node, "adj_x")}, {"transB", flag_of(node, "adj_y")}})};
}

ValueIds expand_einsum(Builder& b, TensorFlowNode& node) {
  return {b("Einsum", node.inputs, {{"equation", node.attributes.get<std::string>("equation")}})};
}

ValueIds expand_l2_loss(Builder& b, TensorFlowNode& node) {
  return {with_number(b, "Div", b("ReduceSumSquare", {node.input(0)}, {{"keepdims", 0}}), 2)};
}

// clang-format off
constexpr TensorFlowRow kMathRows[] = {
    // Functions of one element.
    {"Abs", same}, {"Acos", same}, {"Acosh", same}, {"Asin", same}, {"Asinh", same}, {"Atan", same}, {"Atanh", same},
    {"Ceil", same}, {"Cos", same}, {"Cosh", same}, {"Erf", same}, {"Exp", same}, {"Floor", same}, {"Inv", same},
    {"Invert", same}, {"IsInf", same}, {"IsNan", same}, {"Log", same}, {"LogicalNot", same}, {"Neg", same},
    {"Reciprocal", same}, {"Rint", same}, {"Round", same}, {"Sign", same}, {"Sin", same}, {"Sinh", same},
    {"Sqrt", same}, {"Tan", same}, {"Erfc", of_one<erfc_of>}, {"Expm1", of_one<expm1_of>},
    {"IsFinite", of_one<is_finite_of>}, {"Log1p", of_one<log1p_of>}, {"Rsqrt", of_one<rsqrt_of>},
    {"Square", of_one<square_of>},

    // Activations.
    {"Elu", same}, {"LogSoftmax", same}, {"Relu", same}, {"Selu", same}, {"Sigmoid", same}, {"Softmax", same},
    {"Softplus", same}, {"Softsign", same}, {"Tanh", same}, {"LeakyRelu", expand_leaky_relu},
    {"Relu6", of_one<relu6_of>}, {"FakeQuantWithMinMaxArgs", expand_fake_quant},
    {"FakeQuantWithMinMaxVars", expand_fake_quant}, {"FakeQuantWithMinMaxVarsPerChannel", expand_fake_quant},

    // Arithmetic.
    {"Add", same}, {"AddV2", same}, {"Div", same}, {"FloorMod", same}, {"Maximum", same}, {"Minimum", same},
    {"Mul", same}, {"Pow", same}, {"RealDiv", same}, {"Sub", same}, {"AccumulateNV2", expand_add_n},
    {"AddN", expand_add_n}, {"Atan2", of_two<atan2_of>}, {"ClipByValue", expand_clip_by_value},
    {"DivNoNan", of_two<div_no_nan>}, {"FloorDiv", expand_floor_div}, {"Mod", of_two<truncated_mod>},
    {"MulNoNan", of_two<mul_no_nan>}, {"SquaredDifference", of_two<squared_difference>},
    {"TruncateDiv", expand_truncate_div}, {"TruncateMod", of_two<truncated_mod>}, {"Xdivy", of_two<x_div_y>},
    {"Xlog1py", of_two<x_log1p_y>}, {"Xlogy", of_two<x_log_y>},

    // Comparisons, logic and bits.
    {"BitwiseAnd", same}, {"BitwiseOr", same}, {"BitwiseXor", same}, {"Equal", same}, {"Greater", same},
    {"GreaterEqual", same}, {"Less", same}, {"LessEqual", same}, {"LogicalAnd", same}, {"LogicalOr", same},
    {"LeftShift", expand_shift}, {"NotEqual", of_two<not_equal>}, {"RightShift", expand_shift},

    // Along axes.
    {"All", expand_reduction}, {"Any", expand_reduction}, {"EuclideanNorm", expand_reduction},
    {"Max", expand_reduction}, {"Mean", expand_reduction}, {"Min", expand_reduction}, {"Prod", expand_reduction},
    {"Sum", expand_reduction}, {"ArgMax", expand_arg_extreme}, {"ArgMin", expand_arg_extreme},
    {"Cumprod", expand_cumulative}, {"Cumsum", expand_cumulative}, {"L2Loss", expand_l2_loss}, {"TopK", expand_top_k},
    {"TopKV2", expand_top_k},

    // Matrices.
    {"BatchMatMul", expand_batch_matmul}, {"BatchMatMulV2", expand_batch_matmul},
    {"BatchMatMulV3", expand_batch_matmul}, {"Einsum", expand_einsum}, {"MatMul", expand_matmul},
    {"MatrixDeterminant", same},
};
// clang-format on

}  // namespace

TensorFlowTable tensorflow_math_table() { return kMathRows; }

}  // namespace tinfer
