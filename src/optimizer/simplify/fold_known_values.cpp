#include "ops/constant.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {

void fold_known_values(Patch& patch, const Node& node) {
  // Dequantised weights stay as they are, for the passes that multiply their codes.
  if (node.inputs.empty() || node.op->name() == "DequantizeLinear") return;
  const DType dtype = patch.fact(node.output()).dtype;
  // A Cast reads nothing but its operand, so that of a constant is a constant.
  if (node.op->name() == "CastLike" && kFloats.contains(dtype) && patch.graph().is_fixed(node.input(0))) {
    return patch.replace(node.output(), patch.cast(node.input(0), dtype));
  }
  if (node.op->name() == "TransposeBy" && !patch.fact(node.output()).elements) {
    const std::optional<Ints> perm = patch.fact(node.input(1)).ints();
    if (perm) return patch.replace(node.output(), patch.add("Transpose", {node.input(0)}, {{"perm", *perm}}));
  }
  for (const ValueId output : node.outputs) {
    const Fact& fact = patch.fact(output);
    if (patch.graph().use_count(output) == 0) continue;
    if (fact.constant.defined()) {
      patch.replace(output, patch.constant(fact.constant));
    } else if (fact.elements && fact.dtype != DType::undefined && patch.graph().solver.is_plannable(*fact.elements)) {
      patch.replace(output, patch.add(make_op<SymbolicConstant>(fact), {}));
    }
  }
}

}  // namespace tinfer
