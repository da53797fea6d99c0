// Folds what follows a quantised matrix product into its epilogue. Every rounding that the model asks for is kept.
#include <algorithm>

#include "ops/quantized/quantized_matmul.hpp"
#include "optimizer/fixed_value.hpp"
#include "optimizer/match.hpp"
#include "optimizer/match_quantized.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

/// A copy of a product that gives floats, which takes on the work of the node that reads it. Each step says whether it
/// could be taken: the epilogue has a fixed order.
class ProductDraft {
 public:
  /// The product that gives `value`, if nothing else reads what it gives.
  static std::optional<ProductDraft> of(Patch& patch, ValueId value) {
    const Node* node = exclusive_producer<QuantizedMatMul>(patch.graph(), value);
    if (!node) return std::nullopt;
    return ProductDraft(patch, *node);
  }

  /// The same for one that gives the codes from which `value` is dequantised.
  static std::optional<ProductDraft> behind_codes(Patch& patch, ValueId value) {
    const auto real = match_dequantized(patch.graph(), value);
    auto draft = real && real->uniform ? of(patch, real->codes) : std::nullopt;
    return draft && draft->dequantize(*real->uniform) ? draft : std::nullopt;
  }

  bool gives_floats() const { return settings_.result == DType::float32; }

  bool add(ValueId addend) {
    if (!epilogue().activation.is_none() || has(kResidual)) return false;
    if (const auto shift = per_column(addend)) return epilogue().biased_grid.step == 0 && fold_in(*shift);
    if (!surely_same_shape(graph().fact(addend), *result_)) return false;
    inputs_[kResidual] = addend;
    if (const auto real = match_dequantized(graph(), addend); real && real->uniform) {
      inputs_[kResidual] = real->codes;
      settings_.epilogue.residual = {.zero = static_cast<float>(real->uniform->zero), .scale = real->uniform->scale};
    }
    return true;
  }

  /// By a number for each column, by one that is known only in a run, or by a product of the two.
  bool multiply(ValueId factor) {
    if (!epilogue().only_scales_and_shifts() || has(kResidual)) return false;
    if (const auto factors = per_column(factor)) return scale_columns(*factors);
    if (const auto terms = match_binary(graph(), factor, kernels::BinaryFunction::mul)) {
      const int fixed = graph().is_fixed((*terms)[0]) ? 0 : 1;
      const auto factors = per_column((*terms)[fixed]);
      if (factors) return scale_all((*terms)[1 - fixed]) && scale_columns(*factors);
    }
    return scale_all(factor);
  }

  bool activate(const kernels::Activation& activation) {
    return std::exchange(settings_.epilogue.activation, activation).is_none();
  }

  void quantize(const CodeScale& scale) {
    settings_.result = scale.dtype;
    settings_.result_step = scale.scale;
    settings_.epilogue.zero = static_cast<float>(scale.zero);
  }

  /// Reshapes the operand instead of the result, which brings the product next to what follows.
  bool reshape(const Fact& reshaped) {
    if (has(kResidual) || !reshaped.shape || reshaped.rank() < 1) return false;
    Dims shape = *reshaped.shape;
    if (!std::exchange(shape.back(), settings_.layout.depth).is(settings_.layout.columns)) return false;
    if (!graph().solver.is_plannable(shape)) return false;
    inputs_[kX] = patch_->reshape(inputs_[kX], shape);
    return true;
  }

  void replace(ValueId value) { patch_->replace(value, patch_->add(make_op<QuantizedMatMul>(settings_), inputs_)); }

 private:
  using enum QuantizedMatMul::Input;

  ProductDraft(Patch& patch, const Node& node)
      : patch_(&patch),
        result_(&patch.fact(node.output())),
        settings_(node.as<QuantizedMatMul>()->settings()),
        inputs_(node.inputs) {
    inputs_.resize(kInputCount, kNoValue);
  }

  const Graph& graph() const { return patch_->graph(); }
  const kernels::IntegerEpilogue& epilogue() const { return settings_.epilogue; }
  bool has(QuantizedMatMul::Input input) const { return inputs_[input] != kNoValue; }

  std::optional<std::vector<float>> per_column(ValueId value) const {
    return fixed_per_column(graph(), value, settings_.layout.columns, result_->rank());
  }

  bool dequantize(const CodeScale& scale) {
    if (scale.scale != settings_.result_step || static_cast<float>(scale.zero) != epilogue().zero) return false;
    kernels::IntegerEpilogue& steps = settings_.epilogue;
    if (!steps.activation.is_none() || has(kResidual) || steps.biased_grid.step != 0) return false;
    (has(kBias) || steps.product_grid.step != 0 ? steps.biased_grid : steps.product_grid) = grid_of(scale);
    settings_.result = DType::float32;
    return true;
  }

  bool fold_in(const std::vector<float>& shift) {
    const ValueId addend = patch_->constant(Tensor::of(shift));
    inputs_[kBias] = has(kBias) ? patch_->add("Add", {inputs_[kBias], addend}) : addend;
    return true;
  }

  bool scale_columns(const std::vector<float>& factors) {
    if (!std::ranges::all_of(factors, can_scale_weights_by)) return false;
    const ValueId factor = patch_->constant(Tensor::of(factors));
    for (const auto input : {kScales, kBias}) {
      if (has(input)) inputs_[input] = patch_->add("Mul", {inputs_[input], factor});
    }
    return true;
  }

  bool scale_all(ValueId factor) {
    const auto shape = graph().fact(factor).static_shape();
    if (has(kXScale) || has(kBias) || !shape || shape->product() != 1 || shape->rank() > result_->rank()) return false;
    inputs_[kXScale] = factor;
    return true;
  }

  Patch* patch_;
  const Fact* result_;
  QuantizedMatMul::Settings settings_;
  std::vector<ValueId> inputs_;
};

bool absorb_into_product(Patch& patch, const Node& reader, int side) {
  const Graph& graph = patch.graph();
  const ValueId value = reader.input(side);
  const std::string_view name = reader.op->name();
  auto draft = ProductDraft::of(patch, value);
  // A function of codes alone is cheaper as a table, so only a sum is worth going back to floats for.
  if (!draft && name == "Add" && graph.use_count(value) == 1) draft = ProductDraft::behind_codes(patch, value);
  if (!draft || !draft->gives_floats()) return false;
  bool absorbed = false;
  if (name == "Add" || name == "Mul") {
    absorbed = name == "Add" ? draft->add(reader.input(1 - side)) : draft->multiply(reader.input(1 - side));
  } else if (side != 0) {
    return false;
  } else if (reader.op->is_view()) {
    absorbed = reader.settled && draft->reshape(graph.fact(reader.output()));
  } else if (const auto codes = match_quantized(graph, reader.output()); codes && codes->uniform) {
    draft->quantize(*codes->uniform);
    absorbed = true;
  } else if (const auto activation = activation_of(graph, reader)) {
    absorbed = draft->activate(*activation);
  }
  if (absorbed) draft->replace(reader.output());
  return absorbed;
}

}  // namespace

void fuse_quantized_epilogue(Patch& patch, const Node& node) {
  if (node.outputs.size() == 1 && !absorb_into_product(patch, node, 0)) absorb_into_product(patch, node, 1);
}

void dequantize_in_product(Patch& patch, const Node& node) {
  if (node.outputs.size() != 1) return;
  if (auto draft = ProductDraft::behind_codes(patch, node.output())) return draft->replace(node.output());
  fuse_quantized_epilogue(patch, node);
}

}  // namespace tinfer
