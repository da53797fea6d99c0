#include <algorithm>
#include <cmath>

#include "ops/linear/packed_matmul.hpp"
#include "optimizer/activation.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

/// A copy of a PackedMatMul node, to be changed and put in place of the node that reads it.
class ProductRewrite {
 public:
  ProductRewrite(Patch& patch, const Node& product)
      : patch_(patch),
        result_(patch.fact(product.output())),
        settings_(product.as<PackedMatMul>()->settings()),
        inputs_(product.inputs) {
    inputs_.resize(4, kNoValue);
  }

  bool activate(const kernels::Activation& activation) {
    settings_.activation = activation;
    return true;
  }

  bool add(ValueId addend) {
    ValueId& bias = inputs_[PackedMatMul::kBias];
    if (is_per_column(patch_.fact(addend))) {
      bias = bias == kNoValue ? as_row(addend) : patch_.add("Add", {bias, as_row(addend)});
      return true;
    }
    if (inputs_[PackedMatMul::kResidual] != kNoValue || !has_result_shape(patch_.fact(addend))) return false;
    inputs_[PackedMatMul::kResidual] = addend;
    return true;
  }

  bool multiply(ValueId factor) {
    const Node& packing = *patch_.graph().producer(inputs_[PackedMatMul::kWeights]);
    if (inputs_[PackedMatMul::kResidual] != kNoValue || packing.input(1) != kNoValue) return false;
    if (!is_per_column(patch_.fact(factor)) || !is_safe_factor(patch_.fact(factor).constant)) return false;
    const ValueId row = as_row(factor);
    inputs_[PackedMatMul::kWeights] = patch_.add(packing.op, {packing.input(0), row});
    ValueId& bias = inputs_[PackedMatMul::kBias];
    if (bias != kNoValue) bias = patch_.add("Mul", {bias, row});
    return true;
  }

  /// Reshapes the operand instead of the result, which brings the product next to what follows.
  bool reshape(const Fact& reshaped) {
    if (inputs_[PackedMatMul::kResidual] != kNoValue || !reshaped.dim(-1).is(settings_.columns)) return false;
    Dims shape = *reshaped.shape;
    shape.back() = settings_.depth;
    if (settings_.columns == 0 || !patch_.graph().solver.is_plannable(shape)) return false;
    inputs_[0] = patch_.add("Reshape", {inputs_[0], patch_.sizes(shape)}, {{"allowzero", int64_t{1}}});
    return true;
  }

  void replace(ValueId value) { patch_.replace(value, patch_.add(make_op<PackedMatMul>(settings_), inputs_)); }

 private:
  bool is_per_column(const Fact& fact) const {
    const auto shape = fact.static_shape();
    return shape && shape->rank() <= result_.rank() &&
           (shape->product() == 1 || (shape->product() == settings_.columns && (*shape)[-1] == settings_.columns));
  }

  bool has_result_shape(const Fact& fact) const {
    const auto same = [](const Dim& a, const Dim& b) { return decide_equal(a, b) == true; };
    return fact.shape && result_.shape && std::ranges::equal(*fact.shape, *result_.shape, same);
  }

  /// Whether scaling the weights, rather than the sums, leaves NaN and infinity where they were.
  static bool is_safe_factor(const Tensor& factors) {
    const auto is_moderate = [](float factor) { return std::abs(factor) >= 0x1p-40F && std::abs(factor) <= 0x1p20F; };
    return factors.dtype() == DType::float32 && std::ranges::all_of(factors.values<float>(), is_moderate);
  }

  ValueId as_row(ValueId value) {
    if (patch_.fact(value).rank() != 1) value = patch_.add("Reshape", {value, patch_.sizes({-1})});
    if (patch_.fact(value).dim(0).is(settings_.columns)) return value;
    return patch_.add("Expand", {value, patch_.sizes({settings_.columns})});
  }

  Patch& patch_;
  const Fact& result_;
  PackedMatMul::Settings settings_;
  std::vector<ValueId> inputs_;
};

/// The producer of `value`, if it is a packed product with no other reader and no activation yet.
const Node* open_product(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  const auto* product = node ? node->as<PackedMatMul>() : nullptr;
  return product && product->settings().activation.is_none() && graph.use_count(value) == 1 ? node : nullptr;
}

bool absorb_reader(ProductRewrite& rewrite, const Graph& graph, const Node& reader, int side) {
  if (reader.op->name() == "Add") return rewrite.add(reader.input(1 - side));
  if (reader.op->name() == "Mul") return rewrite.multiply(reader.input(1 - side));
  if (side != 0) return false;
  if (reader.op->is_view()) return reader.settled && rewrite.reshape(graph.fact(reader.output()));
  const auto activation = activation_of(graph, reader);
  return activation && rewrite.activate(*activation);
}

}  // namespace

void fuse_matmul_epilogue(Patch& patch, const Node& node) {
  for (int side = 0; side < 2; ++side) {
    const Node* product = open_product(patch.graph(), node.input(side));
    if (!product) continue;
    ProductRewrite rewrite(patch, *product);
    if (absorb_reader(rewrite, patch.graph(), node, side)) return rewrite.replace(node.output());
  }
}

}  // namespace tinfer
