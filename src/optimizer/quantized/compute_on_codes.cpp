// Sums, products, batch normalisations and averages that read codes, and so need no floats in memory.
#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "ops/math/binary.hpp"
#include "ops/norm/batch_norm.hpp"
#include "ops/norm/global_pool.hpp"
#include "ops/quantized/code_operators.hpp"
#include "ops/quantized/codes.hpp"
#include "ops/shape/arguments.hpp"
#include "optimizer/fixed_value.hpp"
#include "optimizer/match.hpp"
#include "optimizer/match_quantized.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

using kernels::BinaryFunction;

struct ScaledCodes {
  ValueId codes;
  CodeScale scale;
};

std::optional<ScaledCodes> codes_behind(const Graph& graph, ValueId real) {
  const auto x = match_dequantized(graph, real);
  return x && x->uniform ? std::optional(ScaledCodes{x->codes, *x->uniform}) : std::nullopt;
}

/// Rebuilds the arithmetic before one QuantizeLinear. Each method gives up, changing nothing, if it cannot.
class CodeArithmeticRewrite {
 public:
  CodeArithmeticRewrite(Patch& patch, ValueId codes, const CodeScale& scale)
      : patch_(patch), graph_(patch.graph()), y_(codes), scale_(scale) {}

  void rebuild(ValueId real) {
    const Node* node = graph_.producer(real);
    if (!node || graph_.use_count(real) != 1 || !node->settled || node->outputs.size() != 1) return;
    if (const auto activation = activation_of(graph_, *node)) {
      if (least_ == -INFINITY && take_bounds(*activation)) rebuild(node->input(0));
    } else if (const auto* binary = node->as<Binary>()) {
      for (const int side : {0, 1}) {
        if (const auto x = whole_operand(node->input(side)))
          return combine(binary->function(), side, *x, node->input(1 - side));
      }
    } else if (const auto x = codes_behind(graph_, node->input(0))) {
      if (const auto* norm = node->as<BatchNorm>()) return normalize(*x, *node, norm->settings());
      const auto* pool = node->as<Pool>();
      if (pool && pool->kind == Pool::Kind::average && pool->geometry.format == DataFormat::nhwc &&
          pool->geometry.rank() <= 2 && least_ == -INFINITY) {
        patch_.replace(y_, patch_.add(make_op<AveragePoolCodes>(*pool, x->scale, scale_), {x->codes}));
      }
    }
  }

 private:
  /// Accepts a clip whose upper bound is beyond the highest code.
  bool take_bounds(const kernels::Activation& clip) {
    const auto highest = static_cast<float>(code_range(scale_.dtype).high - scale_.zero);
    if (clip.kind != kernels::Activation::Kind::clip || clip.beta / scale_.scale <= highest - 0.5f) return false;
    least_ = std::max(least_, clip.alpha / scale_.scale);
    return true;
  }

  bool has_output_shape(ValueId value) const {
    return has_known_sizes(graph_.fact(value)) && graph_.fact(value).shape == graph_.fact(y_).shape;
  }

  std::optional<ScaledCodes> whole_operand(ValueId real) const {
    return has_output_shape(real) && !graph_.is_fixed(real) ? codes_behind(graph_, real) : std::nullopt;
  }

  ValueId number(double value) { return patch_.constant(Tensor::scalar(static_cast<float>(value))); }
  ValueId times(ValueId x, double factor) { return patch_.add("Mul", {x, number(factor)}); }
  double ratio(const ScaledCodes& x) const { return static_cast<double>(x.scale.scale) / scale_.scale; }

  void finish(const ScaledCodes& x, ValueId factors, ValueId terms, const std::optional<ScaledCodes>& other = {}) {
    if (!can_scale_weights_by(ratio(x)) || (other && !can_scale_weights_by(ratio(*other)))) return;
    const CombineCodes::Settings settings{
        .x_zero = x.scale.zero, .other_zero = other ? other->scale.zero : 0, .least = least_, .output = scale_};
    patch_.replace(
        y_, patch_.add(make_op<CombineCodes>(settings), {x.codes, factors, terms, other ? other->codes : kNoValue}));
  }

  /// `x` is the operand on the given side.
  void combine(BinaryFunction function, int side, const ScaledCodes& x, ValueId operand) {
    // Scaling a whole tensor of floats would be one more pass, where a chain needs none.
    const bool is_light = graph_.is_fixed(operand) || !has_output_shape(operand);
    if (function == BinaryFunction::mul && is_light) return finish(x, times(operand, ratio(x)), number(0));
    if (function != BinaryFunction::add && function != BinaryFunction::sub) return;
    const double x_sign = function == BinaryFunction::sub && side == 1 ? -1 : 1;
    const double other_sign = function == BinaryFunction::sub && side == 0 ? -1 : 1;
    if (const auto other = whole_operand(operand)) {
      finish(x, number(x_sign * ratio(x)), number(other_sign * ratio(*other)), other);
    } else if (is_light) {
      finish(x, number(x_sign * ratio(x)), patch_.add("Div", {operand, number(other_sign * scale_.scale)}));
    }
  }

  void normalize(const ScaledCodes& x, const Node& node, const BatchNorm::Settings& settings) {
    const int rank = graph_.fact(y_).rank();
    const auto is_plain = [&](ValueId value) { return graph_.fact(value).dtype == DType::float32; };
    if (settings.training || !settings.spatial || rank < 2 || !std::ranges::all_of(node.inputs, is_plain)) return;
    if (!has_finite_factors(graph_, node, settings.epsilon)) return;
    if (!settings.activation.is_none() && !take_bounds(settings.activation)) return;
    const ValueId deviation = patch_.add("Sqrt", {patch_.add("Add", {node.input(4), number(settings.epsilon)})});
    const ValueId slope = patch_.add("Div", {node.input(1), deviation});
    const ValueId shift = patch_.add("Sub", {node.input(2), patch_.add("Mul", {node.input(3), slope})});
    Ints shape(rank - channel_axis(settings.format, rank), 1);
    shape[0] = -1;
    const auto along_channels = [&](ValueId values) {
      return patch_.add("Reshape", {values, patch_.constant(Tensor::of(shape))});
    };
    finish(x, along_channels(times(slope, ratio(x))), along_channels(times(shift, 1.0 / scale_.scale)));
  }

  Patch& patch_;
  const Graph& graph_;
  ValueId y_;
  CodeScale scale_;
  float least_ = -INFINITY;
};

/// The axes of a node that takes a mean, or none.
kernels::AxisSet averaged_axes(const Graph& graph, const Node& node) {
  const Fact& x = graph.fact(node.input(0));
  if (const auto* pool = node.as<GlobalPool>(); pool && pool->settings().kind == GlobalPool::Kind::average) {
    return x.rank() < 2 ? 0 : ((uint64_t{1} << (x.rank() - 2)) - 1) << first_spatial_axis(pool->settings().format);
  }
  return match_reduction(graph, node, kernels::Reduction::mean).value_or(0);
}

void average_codes(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  const auto axes = averaged_axes(graph, node).to_ullong();
  const int first = std::countr_zero(axes);
  const int last = first + std::popcount(axes);
  const auto x =
      axes != 0 && std::cmp_equal(std::bit_width(axes), last) ? codes_behind(graph, node.input(0)) : std::nullopt;
  if (!x) return;
  ValueId mean = patch.add(make_op<MeanOfCodes>(x->scale, first, last), {x->codes});
  if (patch.fact(node.output()).rank() != patch.fact(mean).rank()) {
    Ints dropped = leading_axes(last);
    dropped.erase(dropped.begin(), dropped.begin() + first);
    mean = patch.add("Squeeze", {mean, patch.constant(Tensor::of(dropped))});
  }
  patch.replace(node.output(), mean);
}

}  // namespace

void compute_on_codes(Patch& patch, const Node& node) {
  if (node.outputs.size() != 1 || !node.settled || patch.graph().is_fixed(node.output())) return;
  const auto y = match_quantized(patch.graph(), node.output());
  y && y->uniform ? CodeArithmeticRewrite(patch, y->codes, *y->uniform).rebuild(y->real) : average_codes(patch, node);
}

}  // namespace tinfer
