// A product with weights in blocks takes in the bias, residual, activation or gate that follows it.
#include "ops/quantized/block_matmul.hpp"
#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

/// Says whether the product on one side of `reader` took on its work.
bool fuse_into_block_product(Patch& patch, const Node& reader, int side) {
  using enum BlockMatMul::Input;
  const Graph& graph = patch.graph();
  const Node* product = exclusive_producer<BlockMatMul>(graph, reader.input(side));
  if (!product || product->input(kGate) != kNoValue) return false;
  BlockMatMul::Settings settings = product->as<BlockMatMul>()->settings();
  std::vector<ValueId> inputs = product->inputs;
  inputs.resize(kInputCount, kNoValue);
  const ValueId other = reader.input(1 - side);
  const Fact& result = graph.fact(product->output());
  const Fact& operand = graph.fact(other);

  const bool is_alike = surely_same_shape(operand, result);
  const int64_t columns = settings.format.columns;
  const auto shape = operand.static_shape();
  const bool is_row = shape && shape->rank() >= 1 && shape->rank() <= result.rank() && shape->product() == columns &&
                      (*shape)[-1] == columns;
  const bool is_sum = reader.op->name() == "Add" && settings.activation.is_none();
  const auto activation = side == 0 && settings.activation.is_none() ? activation_of(graph, reader) : std::nullopt;
  if (is_sum && is_row && inputs[kBias] == kNoValue) {
    inputs[kBias] = patch.cast(patch.add("Reshape", {other, patch.sizes({columns})}), DType::float32);
  } else if (is_sum && is_alike && inputs[kResidual] == kNoValue) {
    inputs[kResidual] = other;
  } else if (reader.op->name() == "Mul" && is_alike) {
    inputs[kGate] = other;
  } else if (activation) {
    settings.activation = *activation;
  } else {
    return false;
  }
  patch.replace(reader.output(), patch.add(make_op<BlockMatMul>(settings), inputs));
  return true;
}

}  // namespace

void fuse_block_epilogue(Patch& patch, const Node& node) {
  if (!fuse_into_block_product(patch, node, 0)) fuse_into_block_product(patch, node, 1);
}

}  // namespace tinfer
