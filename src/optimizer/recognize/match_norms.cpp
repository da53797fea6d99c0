#include "optimizer/recognize/match_norms.hpp"

#include <algorithm>

#include "ops/math/reduce.hpp"
#include "ops/norm/batch_norm.hpp"
#include "ops/norm/global_pool.hpp"
#include "optimizer/fixed_value.hpp"
#include "optimizer/match.hpp"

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

}  // namespace

bool is_filled_with(const Graph& graph, ValueId value, double element) {
  const Node* node = graph.producer(value);
  if (node && node->op->name() == "Expand") return graph.fact(node->input(0)).scalar() == element;
  const Tensor tensor = compute_fixed_value(graph, value);
  return tensor.defined() && std::ranges::count(tensor.to_vector<double>(), element) == tensor.size();
}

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

std::optional<Standardisation> match_standardisation(const Graph& graph, ValueId dividend, ValueId radicand) {
  const auto padded = match_with_scalar(graph, radicand, BinaryFunction::add);
  const auto variance = padded ? match_mean_square(graph, padded->operand) : std::nullopt;
  if (!variance) return std::nullopt;
  const auto [squared, axis] = *variance;

  // Some models centre twice, once for the variance and once for the result.
  const auto centred = match_centring(graph, dividend, axis);
  if (squared != dividend && (!centred || match_centring(graph, squared, axis) != centred)) return std::nullopt;
  return Standardisation{.x = centred.value_or(dividend),
                         .axis = axis,
                         .centred = centred.has_value(),
                         .epsilon = static_cast<float>(padded->scalar)};
}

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

std::optional<Standardisation> match_batch_norm_of_rows(const Graph& graph, const Node& view) {
  const Fact& y = graph.fact(view.output());
  const int64_t columns = y.rank() < 1 ? 0 : y.dim(-1).constant().value_or(0);
  if (columns == 0 || !view.settled) return std::nullopt;
  auto norm = match_plain_batch_norm(graph, view.input(0), columns);
  if (!norm) norm = match_spelled_batch_norm(graph, view.input(0));
  const Node* to_image = norm ? graph.producer(norm->image) : nullptr;
  if (!to_image || !to_image->op->is_view() || graph.fact(to_image->input(0)).shape != y.shape) return std::nullopt;
  const Fact& image = graph.fact(norm->image);
  const bool holds_rows = image.rank() == 4 && image.dim(0).is(1) && image.dim(2).is(columns) && image.dim(3).is(1);
  if (!holds_rows || graph.fact(view.input(0)).shape != image.shape) return std::nullopt;
  return Standardisation{.x = to_image->input(0), .axis = y.rank() - 1, .centred = true, .epsilon = norm->epsilon};
}

}  // namespace tinfer
