// Layer, RMS and instance normalisation, from their spelled-out arithmetic. The division by the deviation becomes a
// normalisation with a scale of ones, which then takes in the scale and the bias that follow it.
#include <algorithm>

#include "ops/math/reduce.hpp"
#include "ops/norm/batch_norm.hpp"
#include "ops/norm/global_pool.hpp"
#include "ops/norm/group_norm.hpp"
#include "ops/norm/layer_norm.hpp"
#include "optimizer/fixed_value.hpp"
#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

using kernels::BinaryFunction;
using UnaryKind = kernels::UnaryFunction::Kind;

/// A mean over the axes from `axis` on, which keeps them.
struct TrailingMean {
  ValueId of;
  int axis;

  friend bool operator==(const TrailingMean&, const TrailingMean&) = default;
};

std::optional<TrailingMean> match_trailing_mean(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  if (const auto* pool = node ? node->as<GlobalPool>() : nullptr) {
    const bool trails = pool->settings().format == DataFormat::nchw && graph.fact(value).rank() > 2;
    if (!trails || pool->settings().kind != GlobalPool::Kind::average) return std::nullopt;
    return TrailingMean{node->input(0), 2};
  }
  const auto axes = node ? match_reduction(graph, *node, kernels::Reduction::mean) : std::nullopt;
  if (!axes || axes->none() || !node->as<Reduce>()->keeps_dims()) return std::nullopt;
  const int axis = graph.fact(node->input(0)).rank() - static_cast<int>(axes->count());
  if ((*axes >> axis).count() != axes->count()) return std::nullopt;
  return TrailingMean{node->input(0), axis};
}

std::optional<ValueId> match_square(const Graph& graph, ValueId value) {
  if (const auto power = match_with_scalar(graph, value, BinaryFunction::pow); power && power->scalar == 2) {
    return power->operand;
  }
  const auto factors = match_binary(graph, value, BinaryFunction::mul);
  return factors && (*factors)[0] == (*factors)[1] ? std::optional((*factors)[0]) : std::nullopt;
}

std::optional<ValueId> match_inverse_root(const Graph& graph, ValueId value) {
  if (const auto power = match_with_scalar(graph, value, BinaryFunction::pow); power && power->scalar == -0.5) {
    return power->operand;
  }
  auto root = match_unary(graph, value, UnaryKind::reciprocal);
  const auto quotient = match_binary(graph, value, BinaryFunction::div);
  if (quotient && graph.fact((*quotient)[0]).scalar() == 1.0) root = (*quotient)[1];
  return root ? match_unary(graph, *root, UnaryKind::sqrt) : std::nullopt;
}

/// `{a, b}`, if `value` is `a / sqrt(b)` in any spelling.
std::optional<std::array<ValueId, 2>> match_division_by_root(const Graph& graph, ValueId value) {
  if (const auto quotient = match_binary(graph, value, BinaryFunction::div)) {
    if (const auto radicand = match_unary(graph, (*quotient)[1], UnaryKind::sqrt))
      return std::array{(*quotient)[0], *radicand};
  } else if (const auto factors = match_binary(graph, value, BinaryFunction::mul)) {
    for (const int first : {0, 1}) {
      if (const auto radicand = match_inverse_root(graph, (*factors)[1 - first]))
        return std::array{(*factors)[first], *radicand};
    }
  }
  return std::nullopt;
}

/// The x of `x - mean(x)`.
std::optional<ValueId> match_centring(const Graph& graph, ValueId value, int axis) {
  const auto difference = match_binary(graph, value, BinaryFunction::sub);
  if (!difference || match_trailing_mean(graph, (*difference)[1]) != TrailingMean{(*difference)[0], axis})
    return std::nullopt;
  return (*difference)[0];
}

/// Steps back over a maximum with zero.
ValueId before_rectifying(const Graph& graph, ValueId value) {
  const auto bounded = match_with_scalar(graph, value, BinaryFunction::max);
  if (bounded && bounded->scalar == 0) return bounded->operand;
  const Node* node = graph.producer(value);
  const auto activation = node ? activation_of(graph, *node) : std::nullopt;
  return activation == kernels::Activation::relu() ? node->input(0) : value;
}

/// The `d` of `mean(d^2)`. For `d = x - mean(x)`, TensorFlow takes `mean(d)^2` from that, which is zero but for
/// rounding.
std::optional<TrailingMean> match_mean_square(const Graph& graph, ValueId value) {
  value = before_rectifying(graph, value);
  const auto corrected = match_binary(graph, value, BinaryFunction::sub);
  const auto mean = match_trailing_mean(graph, corrected ? (*corrected)[0] : value);
  const auto squared = mean ? match_square(graph, mean->of) : std::nullopt;
  if (!squared) return std::nullopt;
  if (corrected) {
    const auto root = match_square(graph, (*corrected)[1]);
    const auto drift = root ? match_trailing_mean(graph, *root) : std::nullopt;
    const auto x = match_centring(graph, *squared, mean->axis);
    if (!x || !drift || drift->axis != mean->axis || match_centring(graph, drift->of, mean->axis) != x) {
      return std::nullopt;
    }
  }
  return TrailingMean{*squared, mean->axis};
}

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
  const Graph& graph = patch.graph();
  const auto padded = match_with_scalar(graph, radicand, BinaryFunction::add);
  const auto variance = padded ? match_mean_square(graph, padded->operand) : std::nullopt;
  if (!variance) return kNoValue;
  const ValueId squared = variance->of;

  // Some models centre twice, once for the variance and once for the result.
  const auto centred = match_centring(graph, dividend, variance->axis);
  if (squared != dividend && (!centred || match_centring(graph, squared, variance->axis) != centred)) return kNoValue;
  const ValueId x = centred.value_or(dividend);
  const Fact& fact = graph.fact(x);
  if (fact.rank() != rank) return kNoValue;
  const auto row = constants_of({fact.shape->begin() + variance->axis, fact.shape->end()});
  const auto epsilon = static_cast<float>(padded->scalar);
  if (!row) return centred && variance->axis == 2 ? add_instance_norm(patch, x, epsilon) : kNoValue;

  const Attributes attributes{{"axis", int64_t{variance->axis - fact.rank()}}, {"epsilon", epsilon}};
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
         other->product() == own->product() && other->slice(other->rank() - own->rank(), other->rank()) == *own;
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

/// TensorFlow's form: `x * factor + (bias - mean * factor)`, where `factor` is `scale / sqrt(radicand)`.
struct MultiplyAddForm {
  ValueId x, mean, radicand, scale, bias;
};

std::optional<MultiplyAddForm> match_multiply_add(const Graph& graph, ValueId value) {
  const auto terms = match_binary(graph, value, BinaryFunction::add);
  if (!terms) return std::nullopt;
  const auto scaled = match_binary(graph, (*terms)[0], BinaryFunction::mul);
  const auto difference = match_binary(graph, (*terms)[1], BinaryFunction::sub);
  const auto scaled_mean = difference ? match_binary(graph, (*difference)[1], BinaryFunction::mul) : std::nullopt;
  if (!scaled || !scaled_mean || (*scaled)[1] != (*scaled_mean)[1]) return std::nullopt;
  const auto factor = match_division_by_root(graph, (*scaled)[1]);
  if (!factor) return std::nullopt;
  return MultiplyAddForm{.x = (*scaled)[0],
                         .mean = (*scaled_mean)[0],
                         .radicand = (*factor)[1],
                         .scale = (*factor)[0],
                         .bias = (*difference)[0]};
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

bool is_filled_with(const Graph& graph, ValueId value, double element) {
  const Node* node = graph.producer(value);
  if (node && node->op->name() == "Expand") return graph.fact(node->input(0)).scalar() == element;
  const Tensor tensor = compute_fixed_value(graph, value);
  return tensor.defined() && std::ranges::count(tensor.to_vector<double>(), element) == tensor.size();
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

/// The image of which `value` is that reduction over all but the channels, or kNoValue.
ValueId match_channel_statistic(const Graph& graph, ValueId value, kernels::Reduction reduction, int channels = 1) {
  const Node* node = graph.producer(value);
  if (!node || graph.fact(node->input(0)).rank() != 4) return kNoValue;
  return match_reduction(graph, *node, reduction) == kernels::AxisSet(0b1111).reset(channels) ? node->input(0)
                                                                                              : kNoValue;
}

/// Whether a batch normalisation is given the statistics of its own input, whose channels have `count` elements.
bool takes_own_statistics(const Graph& graph, const Node& norm, int64_t count) {
  const Node* squeeze = graph.producer(norm.input(3));
  const auto variance = match_with_scalar(graph, norm.input(4), BinaryFunction::div);
  if (!squeeze || !squeeze->op->is_view() || !variance || variance->scalar != static_cast<double>(count)) return false;
  const ValueId mean = squeeze->input(0);
  const ValueId centred = match_channel_statistic(graph, variance->operand, kernels::Reduction::sum_square);
  return centred != kNoValue && match_binary(graph, centred, BinaryFunction::sub) == std::array{norm.input(0), mean} &&
         graph.fact(mean).rank() == 4 &&
         match_channel_statistic(graph, mean, kernels::Reduction::mean) == norm.input(0);
}

/// A channels-first image, each channel of which is standardised by its own statistics.
struct StandardisedImage {
  ValueId image;
  float epsilon;
};

std::optional<StandardisedImage> match_plain_batch_norm(const Graph& graph, ValueId value, int64_t count) {
  const Node* norm = graph.producer(value);
  if (!norm || !norm->as<BatchNorm>() || norm->output() != value) return std::nullopt;
  const BatchNorm::Settings& settings = norm->as<BatchNorm>()->settings();
  const bool matches = settings.spatial && settings.format == DataFormat::nchw &&
                       (settings.training || takes_own_statistics(graph, *norm, count)) &&
                       is_filled_with(graph, norm->input(1), 1) && is_filled_with(graph, norm->input(2), 0);
  return matches ? std::optional(StandardisedImage{norm->input(0), settings.epsilon}) : std::nullopt;
}

/// The same as TFLite has it: spelled out, between two transposes.
std::optional<StandardisedImage> match_spelled_batch_norm(const Graph& graph, ValueId value) {
  const auto result = match_transpose(graph, value, {0, 3, 1, 2});
  const auto form = result ? match_multiply_add(graph, *result) : std::nullopt;
  const auto padded = form ? match_with_scalar(graph, form->radicand, BinaryFunction::add) : std::nullopt;
  if (!padded || !is_filled_with(graph, form->scale, 1) || !is_filled_with(graph, form->bias, 0)) return std::nullopt;
  const auto averaged = [&](ValueId mean) { return match_channel_statistic(graph, mean, kernels::Reduction::mean, 3); };
  const ValueId square = averaged(padded->operand);
  const auto centred = square == kNoValue ? std::nullopt : match_square(graph, square);
  const auto image = match_transpose(graph, form->x, {0, 2, 3, 1});
  const bool matches = centred && image && averaged(form->mean) == form->x &&
                       match_binary(graph, *centred, BinaryFunction::sub) == std::array{form->x, form->mean};
  return matches ? std::optional(StandardisedImage{*image, static_cast<float>(padded->scalar)}) : std::nullopt;
}

/// Keras 2's usual form: each row becomes a channel of one image, goes through a batch normalisation, and is put back.
void replace_batch_norm_of_rows(Patch& patch, const Node& view) {
  const Graph& graph = patch.graph();
  const Fact& y = graph.fact(view.output());
  const int64_t columns = y.rank() < 1 ? 0 : y.dim(-1).constant().value_or(0);
  if (columns == 0 || !view.settled) return;
  auto norm = match_plain_batch_norm(graph, view.input(0), columns);
  if (!norm) norm = match_spelled_batch_norm(graph, view.input(0));
  const Node* to_image = norm ? graph.producer(norm->image) : nullptr;
  if (!to_image || !to_image->op->is_view() || graph.fact(to_image->input(0)).shape != y.shape) return;
  const Fact& image = graph.fact(norm->image);
  if (image.rank() != 4 || !image.dim(0).is(1) || !image.dim(2).is(columns) || !image.dim(3).is(1)) return;
  if (graph.fact(view.input(0)).shape != image.shape) return;
  patch.replace(view.output(), patch.add("LayerNormalization", {to_image->input(0), add_ones(patch, {columns})},
                                         {{"epsilon", norm->epsilon}}));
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
