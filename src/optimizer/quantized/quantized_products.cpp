// Brings the ways of writing a quantised matrix product to one operator.
#include <algorithm>

#include "ops/linear/matmul.hpp"
#include "ops/quantized/codes.hpp"
#include "ops/quantized/quantized_matmul.hpp"
#include "optimizer/fixed_value.hpp"
#include "optimizer/match.hpp"
#include "optimizer/match_quantized.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

struct ByteWeights {
  ValueId codes;
  ValueId zeros;
  bool transposed = false;
};

std::optional<kernels::PackedBytes> layout_of_weights(const Graph& graph, const ByteWeights& weights) {
  const Fact& fact = graph.fact(weights.codes);
  const auto shape = fact.static_shape();
  if (!graph.is_fixed(weights.codes) || !kByteCodes.contains(fact.dtype)) return std::nullopt;
  if (!shape || shape->rank() != 2 || shape->product() == 0) return std::nullopt;
  return kernels::PackedBytes{.depth = (*shape)[weights.transposed ? 1 : 0],
                              .columns = (*shape)[weights.transposed ? 0 : 1],
                              .is_signed = fact.dtype == DType::int8};
}

/// A product that gives floats, with `scales` for its columns, or kNoValue if it cannot be had.
ValueId add_quantized_matmul(Patch& patch, ValueId x, ValueId x_zero, const ByteWeights& weights,
                             const kernels::PackedBytes& layout, const std::vector<float>& scales) {
  const auto zeros = weights.zeros == kNoValue ? std::vector<float>(layout.columns)
                                               : fixed_per_column(patch.graph(), weights.zeros, layout.columns, 2);
  if (!zeros) return kNoValue;
  std::vector<ValueId> inputs(QuantizedMatMul::kInputCount, kNoValue);
  inputs[QuantizedMatMul::kX] = x;
  inputs[QuantizedMatMul::kXZero] = x_zero;
  inputs[QuantizedMatMul::kWeights] = patch.add(make_op<PackByteWeights>(layout, weights.transposed), {weights.codes});
  inputs[QuantizedMatMul::kScales] = patch.constant(Tensor::of(scales));
  if (std::ranges::count(*zeros, layout.is_signed ? 0 : 128) != layout.columns) {
    inputs[QuantizedMatMul::kWeightZeros] = patch.constant(Tensor::of(*zeros).cast(DType::int32));
  }
  return patch.add(make_op<QuantizedMatMul>(QuantizedMatMul::Settings{.layout = layout}), inputs);
}

/// Dynamic quantisation casts the sums to floats. The scales that follow are left to the epilogue's pass.
void replace_cast_sums(Patch& patch, const Node& cast) {
  const Graph& graph = patch.graph();
  const Node* product = graph.producer(cast.input(0));
  if (!product || product->op->name() != "MatMulInteger" || graph.use_count(cast.input(0)) != 1) return;
  const ByteWeights weights{.codes = product->input(1), .zeros = product->input(3)};
  const auto layout = layout_of_weights(graph, weights);
  const ValueId zero = product->input(2);
  if (!layout || graph.fact(cast.output()).dtype != DType::float32) return;
  if (zero != kNoValue && !is_single_number(graph.fact(zero))) return;
  const std::vector<float> ones(layout->columns, 1);
  const ValueId result = add_quantized_matmul(patch, product->input(0), zero, weights, *layout, ones);
  if (result != kNoValue) patch.replace(cast.output(), result);
}

/// Whether the model allows a product with these weights to quantise its floats in each run, and that pays.
bool gains_by_quantizing_rows(const Graph& graph, ValueId weights, const kernels::PackedBytes& layout) {
  return graph.producer(weights)->as<LinearQuantization>()->may_round_operand() &&
         std::min(layout.depth, layout.columns) >= kLeastRoundedWidth;
}

/// An `x` that is not `uniform` is float32.
ValueId add_product_with_weights(Patch& patch, const Node& matmul, const QuantizedValue& x) {
  const Graph& graph = patch.graph();
  bool transposed = matmul.as<MatMul>()->settings().transpose_b;
  const ValueId real = absorb_matrix_transpose(graph, matmul.input(1), transposed);
  const auto found = match_dequantized(graph, real);
  if (!found || (found->axis && *found->axis != (transposed ? 0 : 1))) return kNoValue;
  const ByteWeights weights{.codes = found->codes, .zeros = found->zero, .transposed = transposed};
  const auto layout = layout_of_weights(graph, weights);
  auto scales = layout ? fixed_per_column(graph, found->scale, layout->columns, 1) : std::nullopt;
  if (!scales || layout->depth > kMaxExactDepth) return kNoValue;
  if (!x.uniform && !gains_by_quantizing_rows(graph, real, *layout)) return kNoValue;
  for (float& scale : *scales) scale *= x.uniform ? x.uniform->scale : 1;
  return add_quantized_matmul(patch, x.codes, x.zero, weights, *layout, *scales);
}

void replace_dequantized_product(Patch& patch, const Node& matmul) {
  const Graph& graph = patch.graph();
  const MatMul::Settings& settings = matmul.as<MatMul>()->settings();
  const ValueId real = matmul.input(0);
  if (settings.transpose_a || graph.fact(real).rank() < 1) return;
  auto x = match_dequantized(graph, real);
  if (!x || !x->uniform) x = {.real = real, .codes = real, .scale = kNoValue, .zero = kNoValue};
  if (const ValueId result = add_product_with_weights(patch, matmul, *x); result != kNoValue) {
    return patch.replace(matmul.output(), result);
  }
  const auto other = match_dequantized(graph, matmul.input(1));
  const auto y = match_sole_quantizer(graph, matmul.output());
  if (!x->uniform || !other || !other->uniform || !y || !y->uniform || settings.transpose_b) return;
  if (graph.fact(x->real).dim(-1).constant().value_or(0) > kMaxExactDepth) return;
  const auto zero = [&](const QuantizedValue& value) { return add_zero_point(patch, *value.uniform); };
  patch.replace(y->codes, patch.add("QLinearMatMul", {x->codes, x->scale, zero(*x), other->codes, other->scale,
                                                      zero(*other), y->scale, zero(*y)}));
}

}  // namespace

void expand_qlinear_matmul(Patch& patch, const Node& node) {
  if (node.op->name() != "QLinearMatMul" || !node.settled) return;
  const Graph& graph = patch.graph();
  const auto layout = layout_of_weights(graph, {.codes = node.input(3)});
  for (const int input : {1, 2, 4, 5, 6, 7}) {
    const ValueId parameter = node.input(input);
    const bool is_per_column = layout && (input == 4 || input == 5) && layout->depth <= kMaxExactDepth &&
                               graph.fact(parameter).static_shape() == Shape{layout->columns};
    if (!graph.is_fixed(parameter) || !(is_per_column || is_single_number(graph.fact(parameter)))) return;
    if (!(kByteCodes | DTypeSet{DType::float32}).contains(graph.fact(parameter).dtype)) return;
  }
  if (is_single_number(graph.fact(node.input(4))) != is_single_number(graph.fact(node.input(5)))) return;
  const ValueId a = patch.add("DequantizeLinear", {node.input(0), node.input(1), node.input(2)});
  const ValueId b = patch.add("DequantizeLinear", {node.input(3), node.input(4), node.input(5)});
  patch.replace(node.output(),
                patch.add("QuantizeLinear", {patch.add("MatMul", {a, b}), node.input(6), node.input(7)}));
}

void recognize_quantized_products(Patch& patch, const Node& node) {
  if (node.op->name() == "Cast") replace_cast_sums(patch, node);
  if (node.as<MatMul>()) replace_dequantized_product(patch, node);
}

}  // namespace tinfer
