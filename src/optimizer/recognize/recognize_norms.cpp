// Layer, RMS and instance normalisation, from their spelled-out arithmetic. The division by the deviation becomes a
// normalisation with a scale of ones, which then takes in the scale and the bias that follow it.
#include "ops/norm/group_norm.hpp"
#include "ops/norm/layer_norm.hpp"
#include "optimizer/fixed_value.hpp"
#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"
#include "optimizer/recognize/match_norms.hpp"

namespace tinfer {
namespace {

using kernels::BinaryFunction;

ValueId add_filled(Patch& patch, const Ints& shape, float element) {
  return patch.add("Expand", {patch.constant(Tensor::scalar(element)), patch.constant(Tensor::of(shape))});
}

ValueId add_ones(Patch& patch, const Ints& shape) { return add_filled(patch, shape, 1); }

/// A normalisation of each channel of `x` over its pixels, or kNoValue.
ValueId add_instance_norm(Patch& patch, ValueId x, float epsilon) {
  const auto channels = patch.fact(x).dim(1).constant();
  if (!channels) return kNoValue;
  return patch.add(make_op<GroupNorm>(GroupNorm::Settings{.epsilon = epsilon}),
                   {x, add_ones(patch, {*channels}), add_filled(patch, {*channels}, 0)});
}

/// `dividend / sqrt(radicand)` as a normalisation with a scale of ones and a result of `rank`, or kNoValue.
ValueId add_standardisation(Patch& patch, ValueId dividend, ValueId radicand, int rank) {
  const auto match = match_standardisation(patch.graph(), dividend, radicand);
  if (!match) return kNoValue;
  const auto [x, axis, centred, epsilon] = *match;
  const Fact& fact = patch.fact(x);
  if (fact.rank() != rank) return kNoValue;
  const auto row = constants_of({fact.shape->begin() + axis, fact.shape->end()});
  if (!row) return centred && axis == 2 ? add_instance_norm(patch, x, epsilon) : kNoValue;

  const Attributes attributes{{"axis", int64_t{axis - rank}}, {"epsilon", epsilon}};
  return patch.add(centred ? "LayerNormalization" : "RMSNormalization", {x, add_ones(patch, *row)}, attributes);
}

void replace_standardisation(Patch& patch, ValueId y) {
  const auto division = match_division_by_root(patch.graph(), y);
  if (!division) return;
  const ValueId norm = add_standardisation(patch, (*division)[0], (*division)[1], patch.fact(y).rank());
  if (norm != kNoValue) patch.replace(y, norm);
}

/// Whether `row` is a weight for each column of a normalisation.
bool is_row_for(const Graph& graph, const Node& norm, ValueId row) {
  const auto own = graph.fact(norm.input(1)).static_shape();
  const auto other = graph.fact(row).static_shape();
  return norm.as<LayerNorm>() && own && other && graph.is_fixed(row) &&
         other->rank() <= graph.fact(norm.output()).rank() && other->rank() >= own->rank() &&
         other->product(0, other->rank() - own->rank()) == 1 &&
         other->slice(other->rank() - own->rank(), other->rank()) == *own;
}

/// The normalisation with no bias that gives `value`, if nothing else uses it and `row` is a weight for each column.
const Node* match_norm_beside_row(const Graph& graph, ValueId value, ValueId row) {
  const Node* node = graph.producer(value);
  if (!node || !node->as<LayerNorm>() || node->outputs.size() > 1 || node->input(2) != kNoValue) return nullptr;
  return graph.use_count(value) == 1 && is_row_for(graph, *node, row) && graph.is_fixed(node->input(1)) ? node
                                                                                                        : nullptr;
}

void absorb_scale_or_bias(Patch& patch, ValueId y) {
  const Graph& graph = patch.graph();
  const auto factors = match_binary(graph, y, BinaryFunction::mul);
  const auto operands = factors ? factors : match_binary(graph, y, BinaryFunction::add);
  if (!operands) return;
  for (const int first : {0, 1}) {
    const ValueId row = (*operands)[1 - first];
    const Node* norm = match_norm_beside_row(graph, (*operands)[first], row);
    if (!norm) continue;
    const ValueId x = norm->input(0);
    const ValueId scale = norm->input(1);
    if (factors) return patch.replace(y, patch.add(norm->op, {x, patch.add("Mul", {scale, row})}));
    if (norm->as<LayerNorm>()->centred()) return patch.replace(y, patch.add(norm->op, {x, scale, row}));
  }
}

void replace_multiply_add_norm(Patch& patch, ValueId y) {
  const Graph& graph = patch.graph();
  const auto form = match_multiply_add(graph, y);
  if (!form || !is_fixed_and_finite(graph, form->scale)) return;
  const ValueId centred = patch.add("Sub", {form->x, form->mean});
  const ValueId plain = add_standardisation(patch, centred, form->radicand, graph.fact(y).rank());
  if (plain == kNoValue) return;
  const Node& norm = *graph.producer(plain);
  if (!is_row_for(graph, norm, form->scale) || !is_row_for(graph, norm, form->bias)) return;
  patch.replace(y, patch.add(norm.op, {norm.input(0), form->scale, form->bias}));
}

/// `x * (scale / sqrt(radicand))`, as tf2onnx regroups a normalisation with no bias.
void replace_scaled_root_norm(Patch& patch, ValueId y, ValueId x, ValueId factor) {
  const Graph& graph = patch.graph();
  const auto division = match_division_by_root(graph, factor);
  const ValueId plain = division ? add_standardisation(patch, x, (*division)[1], graph.fact(y).rank()) : kNoValue;
  if (plain == kNoValue) return;
  const Node& norm = *graph.producer(plain);
  if (is_row_for(graph, norm, (*division)[0])) patch.replace(y, patch.add(norm.op, {norm.input(0), (*division)[0]}));
}

/// Whether `value` has an element for each channel of the channels-first `image`, and no more.
bool is_per_channel(const Fact& value, const Fact& image) {
  const auto shape = value.static_shape();
  const int axis = value.rank() - image.rank() + 1;
  return shape && image.rank() >= 2 && (axis == 0 || axis == 1) && image.dim(1).is((*shape)[axis]) &&
         shape->product() == (*shape)[axis];
}

/// Gives an instance or group normalisation the scale or the shift after it, if it has none of its own.
void absorb_channel_scale_or_shift(Patch& patch, ValueId y) {
  const Graph& graph = patch.graph();
  const auto factors = match_binary(graph, y, BinaryFunction::mul);
  const auto operands = factors ? factors : match_binary(graph, y, BinaryFunction::add);
  for (int first = 0; operands && first < 2; ++first) {
    const ValueId normalised = (*operands)[first];
    const ValueId other = (*operands)[1 - first];
    const Node* norm = graph.producer(normalised);
    const auto* op = norm ? norm->as<GroupNorm>() : nullptr;
    if (!op || op->settings().format != DataFormat::nchw || graph.use_count(normalised) != 1) continue;
    if (!is_per_channel(graph.fact(other), graph.fact(normalised)) || !is_filled_with(graph, norm->input(2), 0))
      continue;
    if (factors && !is_filled_with(graph, norm->input(1), 1)) continue;
    std::vector<ValueId> inputs = norm->inputs;
    inputs[factors ? 1 : 2] = patch.add("Reshape", {other, patch.constant(Tensor::of(Ints{-1}))});
    return patch.replace(y, patch.add(norm->op, inputs));
  }
}

void replace_batch_norm_of_rows(Patch& patch, const Node& view) {
  const auto rows = match_batch_norm_of_rows(patch.graph(), view);
  if (!rows) return;
  const ValueId ones = add_ones(patch, {patch.fact(view.output()).dim(-1).constant().value()});
  patch.replace(view.output(), patch.add("LayerNormalization", {rows->x, ones}, {{"epsilon", rows->epsilon}}));
}

}  // namespace

void recognize_norms(Patch& patch, const Node& node) {
  const ValueId y = node.output();
  // In other types, the rounding and overflow of each step would show in the answer.
  if (patch.fact(y).dtype != DType::float32) return;
  if (node.op->is_view()) return replace_batch_norm_of_rows(patch, node);
  replace_standardisation(patch, y);
  if (const auto factors = match_binary(patch.graph(), y, BinaryFunction::mul)) {
    for (const int first : {0, 1}) {
      if (patch.graph().use_count(y) > 0) replace_scaled_root_norm(patch, y, (*factors)[first], (*factors)[1 - first]);
    }
  }
  replace_multiply_add_norm(patch, y);
  if (patch.graph().use_count(y) > 0) absorb_scale_or_bias(patch, y);
  if (patch.graph().use_count(y) > 0) absorb_channel_scale_or_shift(patch, y);
}

}  // namespace tinfer
