// Keeps quantised and half-precision weights at their own width, where a product reads them as floats.
#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "graph/caches.hpp"
#include "ops/linear/matmul.hpp"
#include "ops/quantized/block_matmul.hpp"
#include "ops/quantized/codes.hpp"
#include "ops/quantized/linear_quantization.hpp"
#include "ops/quantized/narrow_codes.hpp"
#include "optimizer/fixed_value.hpp"
#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"
#include "optimizer/quantized/stored_codes.hpp"

namespace tinfer {
namespace {

using kernels::BlockFormat;

/// Weights in the form that PackBlocks takes, but for the types of the parameters.
struct BlockOperand {
  DequantizeNBits::Settings settings;
  ValueId codes;
  ValueId scales;
  ValueId zeros = kNoValue;
  int zero = 0;              ///< If there are no `zeros`.
  ValueId order = kNoValue;  ///< The steps of the depth, if the codes have them in another order than the model.
};

/// Brings the steps of each group together, and says whether that makes whole blocks of them.
bool sort_by_group(Patch& patch, ValueId group_indices, BlockOperand& operand) {
  const Tensor tensor = compute_fixed_value(patch.graph(), group_indices);
  if (!tensor.defined()) return false;
  const auto* groups = tensor.data<int32_t>();
  Ints order(operand.settings.depth);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t k) { return std::pair(groups[k], k); });
  for (int64_t k = 0; k < std::ssize(order); ++k) {
    if (groups[order[k]] != k / operand.settings.block) return false;
  }
  if (std::ranges::is_sorted(order)) return true;
  const int bits = operand.settings.bits;
  operand.order = patch.constant(Tensor::of(order));
  const ValueId codes = patch.add(make_op<UnpackCodes>(bits, false), {operand.codes});
  const ValueId sorted = patch.add("Gather", {codes, operand.order}, {{"axis", 1}});
  const DType dtype = bits == 2 ? DType::uint2 : bits == 4 ? DType::uint4 : DType::uint8;
  operand.codes = patch.add(make_op<PackCodes>(), {patch.cast(sorted, dtype)});
  return true;
}

std::optional<BlockOperand> nbits_operand(Patch& patch, const Node& node) {
  using enum DequantizeNBits::Input;
  const DequantizeNBits::Settings& settings = node.as<DequantizeNBits>()->settings();
  BlockOperand operand{.settings = settings,
                       .codes = as_rows(patch, node.input(kCodes), settings.columns),
                       .scales = as_rows(patch, node.input(kScales), settings.columns),
                       .zero = 1 << (settings.bits - 1)};
  if (node.input(kZeros) != kNoValue) {
    const ValueId zeros = as_rows(patch, node.input(kZeros), settings.columns);
    operand.zeros = patch.fact(zeros).dtype == DType::uint8
                        ? patch.add(make_op<UnpackCodes>(settings.bits, false), {zeros, operand.scales})
                        : patch.cast(zeros, DType::float32);
  }
  if (node.input(kGroups) != kNoValue && !sort_by_group(patch, node.input(kGroups), operand)) return std::nullopt;
  return operand;
}

/// For a DequantizeLinear of a matrix whose parameters vary along the depth in blocks, or not at all.
std::optional<BlockOperand> linear_operand(Patch& patch, const Node& node, int depth_axis) {
  const auto& op = *node.as<LinearQuantization>();
  const DType dtype = patch.fact(node.input(0)).dtype;
  const Shape shape = patch.fact(node.input(0)).static_shape().value();
  if (shape.rank() != 2 || !(kByteCodes | kTinyIntegers).contains(dtype)) return std::nullopt;
  const int64_t depth = shape[depth_axis];
  const int64_t columns = shape[1 - depth_axis];
  const bool is_uniform = patch.fact(node.input(1)).static_shape().value().product() == 1;
  const bool is_blocked = !is_uniform && op.block_size() > 0;
  if (!is_uniform && (normalize_axis(op.axis(), 2) == depth_axis) != is_blocked) return std::nullopt;
  const int64_t block = is_blocked ? std::min(op.block_size(), depth) : depth;
  if (block < depth && block % BlockFormat::kLeastBlock != 0) return std::nullopt;

  const auto by_column = [&](ValueId x) { return depth_axis == 1 ? x : patch.add("Transpose", {x}); };
  const auto parameters = [&](ValueId x) {
    if (is_uniform) return patch.add("Expand", {x, patch.sizes({columns, 1})});
    return is_blocked ? by_column(x) : as_rows(patch, x, columns);
  };
  const int bits = bits_of(dtype);
  BlockOperand operand{
      .settings = {.depth = depth, .columns = columns, .bits = bits, .block = block, .may_round = false},
      .codes = patch.add(make_op<PackCodes>(), {by_column(node.input(0))}),
      .scales = parameters(node.input(1)),
      .zero = -code_range(dtype).low};
  if (node.input(2) != kNoValue) {
    // Packing raises them as it does the codes.
    const ValueId zeros = patch.add(make_op<PackCodes>(), {parameters(node.input(2))});
    operand.zeros = patch.add(make_op<UnpackCodes>(bits, false), {zeros, operand.scales});
  }
  return operand;
}

/// The narrowest type that holds the scales exactly. Those of a model that was stored or trained in 16 bits often fit.
DType narrowest_scale_type(const Graph& graph, ValueId scales) {
  const DType dtype = graph.fact(scales).dtype;
  if (kHalfFloats.contains(dtype)) return dtype;
  const Tensor tensor = compute_fixed_value(graph, scales);
  if (!tensor.defined() || dtype != DType::float32) return DType::float32;
  for (const DType half : {DType::bfloat16, DType::float16}) {
    if (std::memcmp(tensor.cast(half).cast(dtype).raw(), tensor.raw(), tensor.bytes()) == 0) return half;
  }
  return dtype;
}

/// The half value that `value` is the widening of, or else itself.
ValueId before_widening(const Graph& graph, ValueId value) {
  const Node* cast = graph.producer(value);
  const bool widens = cast && cast->op->name() == "Cast" && graph.fact(value).dtype == DType::float32 &&
                      kHalfFloats.contains(graph.fact(cast->input(0)).dtype);
  return widens ? cast->input(0) : value;
}

ValueId add_block_product(Patch& patch, ValueId x, const BlockOperand& operand) {
  const auto [depth, columns, bits, block, may_round] = operand.settings;
  const int64_t period = block < depth ? block : static_cast<int64_t>(std::bit_ceil<uint64_t>(depth));
  const BlockFormat format{.depth = depth,
                           .columns = columns,
                           .bits = bits,
                           .block = std::max(std::gcd(period, BlockFormat::kLargestBlock), BlockFormat::kLeastBlock),
                           .scale_type = narrowest_scale_type(patch.graph(), operand.scales),
                           .zero_type = operand.zeros == kNoValue ? DType::undefined : patch.fact(operand.zeros).dtype,
                           .zero = operand.zero};
  const ValueId weights = patch.add(make_op<PackBlocks>(format, block),
                                    {operand.codes, patch.cast(operand.scales, format.scale_type), operand.zeros});
  if (operand.order != kNoValue) x = patch.add("Gather", {x, operand.order}, {{"axis", -1}});
  return patch.add(make_op<BlockMatMul>(BlockMatMul::Settings{.format = format, .may_round = may_round}), {x, weights});
}

/// Whether some input is extended into an output, so that most runs are of one token.
bool is_decoder(const Graph& graph) {
  const auto extends_a_cache = [&](const Graph::Output& output) {
    const Node* node = graph.producer(output.value);
    if (node && node->op->name() == "Cast") node = graph.producer(node->input(0));
    const auto* reader = node ? node->as<CacheReader>() : nullptr;
    return reader && std::ranges::any_of(reader->extensions(), [&](const CacheReader::Extension& extension) {
             const ValueId past = node->input(extension.input);
             return past != kNoValue && std::ranges::count(graph.inputs(), before_widening(graph, past)) != 0;
           });
  };
  return std::ranges::any_of(graph.outputs(), extends_a_cache);
}

void pack_half_matrix(Patch& patch, const Node& node) {
  if (!node.as<MatMul>()) return;
  const Graph& graph = patch.graph();
  MatMul::Settings settings = node.as<MatMul>()->settings();
  ValueId weights = before_widening(graph, absorb_matrix_transpose(graph, node.input(1), settings.transpose_b));
  const DType dtype = graph.fact(weights).dtype;
  const auto shape = graph.fact(weights).static_shape();
  if (!graph.is_fixed(weights) || !kHalfFloats.contains(dtype) || !shape || shape->rank() != 2) return;
  if (shape->product() == 0 || settings.transpose_a || graph.fact(node.input(0)).rank() < 1) return;
  const BlockFormat format{.depth = (*shape)[settings.transpose_b ? 1 : 0],
                           .columns = (*shape)[settings.transpose_b ? 0 : 1],
                           .bits = 16,
                           .block = BlockFormat::kLeastBlock,
                           .scale_type = dtype,
                           .zero_type = DType::undefined};
  if (!settings.transpose_b) weights = patch.add("Transpose", {weights});
  const ValueId packed = patch.add(make_op<PackBlocks>(format, format.block), {weights});
  patch.replace(node.output(),
                patch.add(make_op<BlockMatMul>(BlockMatMul::Settings{.format = format}), {node.input(0), packed}));
}

}  // namespace

void keep_weights_half(Graph& graph) {
  if (is_decoder(graph)) each_node<pack_half_matrix>(graph);
}

void pack_block_weights(Patch& patch, const Node& node) {
  if (!node.as<MatMul>()) return;
  MatMul::Settings settings = node.as<MatMul>()->settings();
  const ValueId weights = absorb_matrix_transpose(patch.graph(), node.input(1), settings.transpose_b);
  const Node* source = fixed_producer(patch.graph(), before_widening(patch.graph(), weights));
  if (!source || settings.transpose_a || patch.fact(node.input(0)).rank() < 1) return;
  std::optional<BlockOperand> operand;
  if (source->as<DequantizeNBits>()) operand = nbits_operand(patch, *source);
  if (source->op->name() == "DequantizeLinear") operand = linear_operand(patch, *source, settings.transpose_b ? 1 : 0);
  if (operand) patch.replace(node.output(), add_block_product(patch, node.input(0), *operand));
}

}  // namespace tinfer
