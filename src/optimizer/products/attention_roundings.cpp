#include "optimizer/products/attention_roundings.hpp"

#include "ops/linear/fused_attention.hpp"
#include "optimizer/products/tensor_view.hpp"

namespace tinfer {

std::optional<kernels::ByteCoding> step_over_coding(const Graph& graph, ValueId& value) {
  const auto real = match_dequantized(graph, value);
  if (!real || !real->uniform) return std::nullopt;
  step_over_rounding(graph, value);
  const auto [dtype, scale, zero] = *real->uniform;
  return kernels::ByteCoding{.multiplier = 1 / scale, .step = scale, .zero = zero + (dtype == DType::int8 ? 128 : 0)};
}

kernels::Grid step_over_rounding(const Graph& graph, ValueId& value) {
  const auto rounded = match_rounded(graph, value);
  if (!rounded) return {};
  value = rounded->source;
  return grid_of(rounded->scale);
}

std::optional<ValueId> find_repeated_rounding(const Graph& graph, ValueId value) {
  const auto rounded = match_rounded(graph, value);
  if (!rounded) return std::nullopt;
  ValueId origin = rounded->source;
  while (TensorView::can_follow(graph, origin)) origin = graph.producer(origin)->input(0);
  const Node* producer = graph.producer(origin);
  const auto* attention = producer ? producer->as<FusedAttention>() : nullptr;
  const auto real = match_dequantized(graph, origin);
  const bool repeats =
      attention ? attention->settings().coding.value_or(kernels::AttentionCoding()).output == grid_of(rounded->scale)
                : real && real->uniform == rounded->scale;
  return repeats ? std::optional(rounded->source) : std::nullopt;
}

}  // namespace tinfer
