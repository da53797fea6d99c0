#include "ops/linear/einsum.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

class PatchedSteps final : public EinsumSteps {
 public:
  explicit PatchedSteps(Patch& patch) : patch_(patch) {}

  ValueId add(OpPtr op, std::vector<ValueId> inputs) override { return patch_.add(std::move(op), std::move(inputs)); }
  ValueId sizes(const Dims& dims) override { return patch_.sizes(dims); }
  Fact fact(ValueId value) const override { return patch_.fact(value); }

 private:
  Patch& patch_;
};

}  // namespace

void lower_einsum(Patch& patch, const Node& node) {
  const auto* einsum = node.as<Einsum>();
  if (einsum == nullptr) return;
  for (const Fact& input : patch.graph().facts(node.inputs)) {
    if (input.dtype == DType::undefined || !input.shape || !patch.graph().solver.is_plannable(*input.shape)) return;
    // The real sizes decide the order of several products, and the order decides where infinities become NaN.
    if (node.inputs.size() > 2 && !input.static_shape()) return;
  }
  PatchedSteps steps(patch);
  patch.replace(node.output(), einsum->lower(steps, node.inputs));
}

}  // namespace tinfer
