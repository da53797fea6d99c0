#include "ops/quantized/integer_product.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {

void pack_integer_weights(Patch& patch, const Node& node) {
  const auto* product = node.as<IntegerProduct>();
  if (!product) return;
  const Graph& graph = patch.graph();
  const int index = product->input(IntegerProduct::kWeights);
  const ValueId given = node.input(index);
  const ValueId zeros = node.input(product->input(IntegerProduct::kWeightZero));
  const auto shape = graph.fact(given).static_shape();
  if (!shape || !graph.is_fixed(given) || (zeros != kNoValue && !graph.is_fixed(zeros))) return;
  for (const ValueId codes : {node.input(0), given, node.output()}) {
    if (!kIntegers.contains(graph.fact(codes).dtype)) return;
  }
  const IntegerProduct::Weights weights{.dtype = graph.fact(given).dtype, .shape = *shape};
  std::vector<ValueId> inputs = node.inputs;
  inputs[index] = patch.add(product->packer(weights), {given, zeros});
  patch.replace(node.output(), patch.add(product->with_packed(weights), inputs));
}

}  // namespace tinfer
