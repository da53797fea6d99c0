#include "ops/quantized/integer_matmul.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {

void pack_integer_weights(Patch& patch, const Node& node) {
  const auto* product = node.as<IntegerMatMul>();
  if (!product) return;
  const Graph& graph = patch.graph();
  const int index = product->input(IntegerMatMul::kWeights);
  const ValueId given = node.input(index);
  const auto shape = graph.fact(given).static_shape();
  if (!shape || !graph.is_fixed(given)) return;
  for (const ValueId codes : {node.input(0), given, node.output()}) {
    if (!kIntegers.contains(graph.fact(codes).dtype)) return;
  }
  const IntegerMatMul::Weights weights{.dtype = graph.fact(given).dtype, .shape = *shape};
  std::vector<ValueId> inputs = node.inputs;
  inputs[index] = patch.add(IntegerMatMul::packer(weights), {given});
  patch.replace(node.output(), patch.add(product->with_packed(weights), inputs));
}

}  // namespace tinfer
