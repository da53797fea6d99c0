#include "optimizer/match_quantized.hpp"

#include <cmath>

#include "ops/quantized/codes.hpp"
#include "ops/quantized/linear_quantization.hpp"
#include "optimizer/fixed_value.hpp"
#include "optimizer/match.hpp"

namespace tinfer {
namespace {

std::optional<float> fixed_number(const Graph& graph, ValueId value) {
  const Tensor tensor = compute_fixed_value(graph, value);
  if (!tensor.defined() || tensor.size() != 1) return std::nullopt;
  return *tensor.cast(DType::float32).data<float>();
}

std::optional<CodeScale> uniform_scale(const Graph& graph, const QuantizedValue& value) {
  const DType dtype = graph.fact(value.codes).dtype;
  if (!kByteCodes.contains(dtype)) return std::nullopt;
  const auto scale = fixed_number(graph, value.scale);
  const auto zero = value.zero == kNoValue ? 0.0f : fixed_number(graph, value.zero);
  if (!scale || !zero || !std::isnormal(*scale) || *scale < 0) return std::nullopt;
  return CodeScale{.dtype = dtype, .scale = *scale, .zero = static_cast<int32_t>(*zero)};
}

std::optional<QuantizedValue> describe_quantization(const Graph& graph, const Node& node, ValueId real, ValueId codes) {
  const auto* op = node.as<LinearQuantization>();
  QuantizedValue value{.real = real, .codes = codes, .scale = node.input(1), .zero = node.input(2)};
  const auto scales = graph.fact(value.scale).static_shape();
  const bool is_fixed = graph.is_fixed(value.scale) && (value.zero == kNoValue || graph.is_fixed(value.zero));
  const bool is_float32 = graph.fact(real).dtype == DType::float32 && graph.fact(value.scale).dtype == DType::float32;
  if (!op || op->has_half_precision() || !scales || !is_fixed || !is_float32 || !node.settled) return std::nullopt;
  if (is_single_number(graph.fact(value.scale))) {
    value.uniform = uniform_scale(graph, value);
    return value;
  }
  const int rank = graph.fact(real).rank();
  if (op->block_size() != 0 || rank < 1) return std::nullopt;
  value.axis = normalize_axis(op->axis(), rank);
  return value;
}

ValueId add_quantization(Patch& patch, std::string_view op, ValueId x, const CodeScale& scale) {
  return patch.add(op, {x, patch.constant(Tensor::scalar(scale.scale)), add_zero_point(patch, scale)});
}

}  // namespace

std::optional<QuantizedValue> match_dequantized(const Graph& graph, ValueId real) {
  const Node* node = graph.producer(real);
  if (!node || node->op->name() != "DequantizeLinear") return std::nullopt;
  return describe_quantization(graph, *node, real, node->input(0));
}

std::optional<QuantizedValue> match_quantized(const Graph& graph, ValueId codes) {
  const Node* node = graph.producer(codes);
  if (!node || node->op->name() != "QuantizeLinear") return std::nullopt;
  return describe_quantization(graph, *node, node->input(0), codes);
}

std::optional<QuantizedValue> match_sole_quantizer(const Graph& graph, ValueId real) {
  const Node* node = graph.sole_consumer(real);
  return node && node->input(0) == real && !node->outputs.empty() ? match_quantized(graph, node->output())
                                                                  : std::nullopt;
}

kernels::Grid grid_of(const CodeScale& scale) {
  const kernels::CodeRange range = code_range(scale.dtype);
  return {.step = scale.scale,
          .low = static_cast<float>(range.low - scale.zero),
          .high = static_cast<float>(range.high - scale.zero)};
}

std::optional<RoundedValue> match_rounded(const Graph& graph, ValueId real) {
  const auto second = match_dequantized(graph, real);
  const auto first = second && second->uniform ? match_quantized(graph, second->codes) : std::nullopt;
  if (!first || first->uniform != second->uniform) return std::nullopt;
  return RoundedValue{.source = first->real, .scale = *first->uniform};
}

ValueId add_zero_point(Patch& patch, const CodeScale& scale) {
  return patch.constant(Tensor::scalar(scale.zero).cast(scale.dtype));
}

ValueId add_quantize(Patch& patch, ValueId real, const CodeScale& scale) {
  return add_quantization(patch, "QuantizeLinear", real, scale);
}

ValueId add_dequantize(Patch& patch, ValueId codes, const CodeScale& scale) {
  return add_quantization(patch, "DequantizeLinear", codes, scale);
}

}  // namespace tinfer
