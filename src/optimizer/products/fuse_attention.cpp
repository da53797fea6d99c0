#include <algorithm>
#include <cmath>

#include "ops/linear/fused_attention.hpp"
#include "ops/linear/matmul.hpp"
#include "ops/math/softmax.hpp"
#include "ops/shape/transpose.hpp"
#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"
#include "optimizer/products/attention_roundings.hpp"
#include "optimizer/products/tensor_view.hpp"

namespace tinfer {
namespace {

struct ScaledValue {
  ValueId value;
  double factor;
};

/// What `value` is a constant multiple of, if it comes from a Mul or a Div.
std::optional<ScaledValue> find_scaling(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  if (!node) return std::nullopt;
  const bool divides = node->op->name() == "Div";
  if (!divides && node->op->name() != "Mul") return std::nullopt;
  for (int side = 0; side < (divides ? 1 : 2); ++side) {
    const auto factor = graph.fact(node->input(1 - side)).scalar();
    if (factor && graph.fact(node->input(side)).rank() == graph.fact(value).rank()) {
      return ScaledValue{.value = node->input(side), .factor = divides ? 1 / *factor : *factor};
    }
  }
  return std::nullopt;
}

/// Finds the parts of an attention, from its last product back. A `quantized` one has bytes on both sides of both
/// products, and may round anywhere between them.
class AttentionMatcher {
 public:
  AttentionMatcher(const Graph& graph, bool quantized) : graph_(graph) {
    if (quantized) settings.coding.emplace();
  }

  bool match(const Node& weighted_sum) {
    const Fact& result = graph_.fact(weighted_sum.output());
    rank_ = result.rank();
    if (!is_plain_product(weighted_sum) || result.dtype != DType::float32 || (rank_ != 3 && rank_ != 4)) return false;
    const Node* softmax = match_softmax(weighted_sum.input(0));
    const Node* scores = softmax ? match_scores(softmax->input(0)) : nullptr;
    if (!scores || !match_operand(FusedAttention::kQueries, *scores, 0) ||
        !match_operand(FusedAttention::kKeys, *scores, 1) || !match_operand(FusedAttention::kValues, weighted_sum, 1)) {
      return false;
    }
    key_count = graph_.fact(scores->output()).dim(-1);
    // A mask of another length can then only be one that is repeated.
    const bool is_fixed_by_values = decide_equal(key_count, graph_.fact(weighted_sum.input(1)).dim(-2)) == true;
    const bool is_kept = decide_equal(key_count, graph_.fact(softmax->output()).dim(-1)) == true;
    if (!is_fixed_by_values && !is_kept) return false;
    settings.layout = rank_ == 3 ? FusedAttention::Layout::headless : FusedAttention::Layout::by_head;
    settings.scale = static_cast<float>(scale_);
    return std::isnormal(settings.scale);
  }

  FusedAttention::Settings settings;
  std::vector<ValueId> inputs = std::vector<ValueId>(5, kNoValue);
  std::vector<ValueId> addends;  ///< Masks and biases, whose sum is the operator's mask.
  Dim key_count;

 private:
  const Node* producer_named(ValueId value, std::string_view name, int uses = 1) const {
    const Node* node = graph_.producer(value);
    return node && node->op->name() == name && graph_.use_count(value) == uses ? node : nullptr;
  }

  /// Whether `node` multiplies two stacks, of which only the right one may repeat its heads.
  bool is_plain_product(const Node& node) const {
    const auto* matmul = node.as<MatMul>();
    if (!matmul || matmul->settings().transpose_a) return false;
    const Fact& left = graph_.fact(node.input(0));
    const Fact& right = graph_.fact(node.input(1));
    if (left.rank() != rank_ || right.rank() != rank_) return false;
    return rank_ == 3 || right.dim(1).is(1) || decide_equal(left.dim(1), right.dim(1)) == true;
  }

  /// Says whether `value` is quantised as this attention needs.
  bool step_over_operand_coding(ValueId& value, kernels::ByteCoding kernels::AttentionCoding::* operand) {
    if (!settings.coding) return true;
    const auto found = step_over_coding(graph_, value);
    if (found) (*settings.coding).*operand = *found;
    return found.has_value();
  }

  const Node* match_softmax(ValueId weights) {
    if (!step_over_operand_coding(weights, &kernels::AttentionCoding::weights)) return nullptr;
    if (const Node* select = producer_named(weights, "Where")) {
      const Node* test = producer_named(select->input(0), "IsNaN");
      if (!test || test->input(0) != select->input(2) || graph_.fact(select->input(1)).scalar() != 0) return nullptr;
      settings.zero_nan_weights = true;
      weights = select->input(2);
    }
    if (settings.coding && match_rounded(graph_, weights)) {
      settings.coding->probabilities = step_over_rounding(graph_, weights);
      settings.zero_nan_weights = false;  // No code stands for NaN.
    }
    const Node* softmax = producer_named(weights, "Softmax", settings.zero_nan_weights ? 2 : 1);
    if (!softmax || graph_.fact(weights).rank() != rank_) return nullptr;
    return normalize_axis(softmax->as<Softmax>()->axis(), rank_) == rank_ - 1 ? softmax : nullptr;
  }

  /// Steps back over up to two addends, and a Where either before or after them.
  const Node* match_scores(ValueId scores) {
    if (settings.coding) settings.coding->masked_scores = step_over_rounding(graph_, scores);
    settings.fill.after_mask = step_over_fill(scores);
    return match_sum(scores, 2);
  }

  const Node* match_sum(ValueId scores, int most_addends) {
    const Node* sum = producer_named(scores, "Add");
    if (!sum) {
      if (!settings.fill.after_mask) step_over_fill(scores);
      return match_scaled_product(scores);
    }
    for (int side = 0; side < 2 && most_addends > 0; ++side) {
      if (!is_mask_for(graph_.fact(sum->input(1 - side)), graph_.fact(sum->input(side)))) continue;
      if (const Node* product = match_sum(sum->input(side), most_addends - 1)) {
        addends.push_back(sum->input(1 - side));
        return product;
      }
    }
    return nullptr;
  }

  /// Says whether `scores` came from a Where between a constant and other scores, which it then becomes.
  bool step_over_fill(ValueId& scores) {
    inputs[FusedAttention::kCondition] = kNoValue;
    const Node* select = producer_named(scores, "Where");
    for (int side = 1; select && side <= 2; ++side) {
      const auto value = graph_.fact(select->input(side)).scalar();
      const Fact& kept = graph_.fact(select->input(3 - side));
      if (!value || kept.rank() != rank_ || !is_mask_for(graph_.fact(select->input(0)), kept)) continue;
      inputs[FusedAttention::kCondition] = select->input(0);
      settings.fill = {.where = side == 1, .value = static_cast<float>(*value)};
      scores = select->input(3 - side);
      return true;
    }
    return false;
  }

  bool is_mask_for(const Fact& mask, const Fact& scores) const {
    if (mask.rank() < 1 || mask.rank() > scores.rank()) return false;
    // The batches may broadcast either way.
    for (int axis = -2; axis >= -mask.rank() && axis > -rank_; --axis) {
      if (!mask.dim(axis).is(1) && decide_equal(mask.dim(axis), scores.dim(axis)) != true) return false;
    }
    // Exporters often name the length of a mask apart from that of the tokens.
    return decide_equal(mask.dim(-1), scores.dim(-1))
        .value_or(graph_.solver.is_plannable(Dims{mask.dim(-1), scores.dim(-1)}));
  }

  const Node* match_scaled_product(ValueId scores) {
    scale_ = 1;
    const auto step_over_scalings = [&] {
      for (std::optional<ScaledValue> step; graph_.use_count(scores) == 1 && (step = find_scaling(graph_, scores));) {
        scale_ *= step->factor;
        scores = step->value;
      }
    };
    step_over_scalings();
    for (int index = 1; settings.coding && index >= 0; --index) {
      kernels::Grid& grid = settings.coding->scores[index] = step_over_rounding(graph_, scores);
      const auto step = static_cast<float>(grid.step * scale_);
      if (grid.step != 0 && !std::isnormal(step)) return nullptr;
      grid.step = step;
      step_over_scalings();
    }
    const Node* product = producer_named(scores, "MatMul");
    return product && is_plain_product(*product) ? product : nullptr;
  }

  /// Reads an operand of `product` from the earliest tensor that it can be read from.
  bool match_operand(FusedAttention::Input input, const Node& product, int side) {
    using Coding = kernels::AttentionCoding;
    const auto coding = std::array{&Coding::queries, &Coding::keys, &Coding::values}[input];
    std::vector<ValueId> chain{product.input(side)};
    if (!step_over_operand_coding(chain.back(), coding)) return false;
    while (true) {
      if (const auto source = settings.coding ? find_repeated_rounding(graph_, chain.back()) : std::nullopt) {
        chain.back() = *source;
        continue;
      }
      const auto scaled = input == FusedAttention::kValues ? std::nullopt : find_scaling(graph_, chain.back());
      if (!scaled && !TensorView::can_follow(graph_, chain.back())) break;
      chain.push_back(scaled ? scaled->value : graph_.producer(chain.back())->input(0));
    }
    for (; !chain.empty(); chain.pop_back()) {
      auto view = TensorView::of(graph_.fact(chain.back()));
      double factor = 1;
      for (auto value = chain.rbegin() + 1; view && value != chain.rend(); ++value) {
        if (const auto scaled = find_scaling(graph_, *value)) {
          factor *= scaled->factor;
        } else {
          view = view->through(graph_, *value);
        }
      }
      if (!view || !place_operand(input, *view, side == 1 && product.as<MatMul>()->settings().transpose_b)) continue;
      inputs[input] = chain.back();
      if (settings.coding) {
        ((*settings.coding).*coding).multiplier *= static_cast<float>(factor);
      } else {
        scale_ *= factor;
      }
      return true;
    }
    return false;
  }

  bool place_operand(FusedAttention::Input input, TensorView view, bool transposed) {
    if (rank_ == 3) view.axes.emplace(view.axes.begin() + FusedAttention::kHead);
    if (transposed) std::swap(view.axes[FusedAttention::kRow], view.axes[FusedAttention::kColumn]);
    FusedAttention::Operand& operand = settings.operands[input] = {.offset = view.offset};
    auto& heads = view.axes[FusedAttention::kHead];
    if (heads.size() == 2 && heads.back().axis == TensorView::Run::kRepeated) {
      operand.group = heads.back().size.constant().value();
      heads.pop_back();
    }
    static_assert(TensorView::Run::kRepeated == FusedAttention::Placement::kNowhere);
    for (int axis = 0; axis < 4; ++axis) {
      if (view.axes[axis].size() > 1) return false;
      for (const auto& run : view.axes[axis]) {
        operand.axes[axis] = {.axis = run.axis, .step = run.step, .size = run.size.constant()};
      }
    }
    const auto& columns = operand.axes[FusedAttention::kColumn];
    return input != FusedAttention::kQueries || columns.size == 1 ||
           (columns.axis == view.last_axis && columns.step == 1);
  }

  const Graph& graph_;
  int rank_ = 0;
  double scale_ = 1;
};

/// The node called `name`, if `value` is its only use, through views and transposes that order its axes as `perm`.
const Node* rearranged_result_of(const Graph& graph, ValueId value, std::string_view name, Ints perm) {
  std::vector<ValueId> chain;
  const Node* node = graph.producer(value);
  while (TensorView::can_follow(graph, value) && (node->op->is_view() || node->as<Transpose>())) {
    chain.push_back(value);
    value = node->input(0);
    node = graph.producer(value);
    if (graph.use_count(value) != 1) return nullptr;
  }
  const Fact& source = graph.fact(value);
  if (!node || node->op->name() != name || source.rank() != std::ssize(perm)) return nullptr;
  auto view = TensorView::of(source);
  for (; view && !chain.empty(); chain.pop_back()) view = view->through(graph, chain.back());
  if (!view) return nullptr;
  Ints order;
  for (const auto& runs : view->axes) {
    for (const auto& run : runs) order.push_back(run.axis);
  }
  std::erase_if(perm, [&](int64_t axis) { return source.dim(axis).is(1); });
  return order == perm ? node : nullptr;
}

bool has_plannable_shape(const Graph& graph, ValueId value) {
  return graph.fact(value).shape && graph.solver.is_plannable(*graph.fact(value).shape);
}

/// Whether `node` multiplies two stacks of `count` matrices as they are, and gives matrices of `rows` rows.
bool is_stacked_product(const Graph& graph, const Node* node, const Dim& count, const Dim& rows) {
  const auto* matmul = node ? node->as<MatMul>() : nullptr;
  if (!matmul || matmul->settings().transpose_a || matmul->settings().transpose_b) return false;
  const auto is_stack = [&](ValueId value) {
    return graph.fact(value).rank() == 3 && has_plannable_shape(graph, value) && graph.fact(value).dim(0) == count;
  };
  return std::ranges::all_of(node->inputs, is_stack) && graph.fact(node->input(0)).dim(1) == rows;
}

/// tf2onnx merges the batch with the heads for each product, and gives the scores a row for each key. Builds the usual
/// form beside such an attention, and returns its last product.
const Node* add_upright_attention(Patch& patch, const Node& weighted_sum) {
  const Graph& graph = patch.graph();
  const Ints exchange{0, 1, 3, 2};
  const Node* softmax = rearranged_result_of(graph, weighted_sum.input(0), "Softmax", exchange);
  if (!softmax || normalize_axis(softmax->as<Softmax>()->axis(), 4) != 2) return nullptr;
  const auto terms = match_binary(graph, softmax->input(0), kernels::BinaryFunction::add);
  const ValueId scores = terms ? (*terms)[0] : softmax->input(0);
  const Dims shape = graph.fact(softmax->output()).shape.value();
  if (graph.fact(scores).shape != shape || (terms && graph.fact((*terms)[1]).rank() != 4)) return nullptr;
  const Node* view = graph.producer(scores);
  const Node* product = view && view->op->is_view() ? graph.producer(view->input(0)) : nullptr;
  if (!graph.solver.is_plannable(shape) || !is_stacked_product(graph, product, shape[0] * shape[1], shape[2]) ||
      !is_stacked_product(graph, &weighted_sum, shape[0] * shape[1], shape[3])) {
    return nullptr;
  }

  const auto transpose = [&](ValueId value) { return patch.add(make_op<Transpose>(exchange), {value}); };
  const auto unstack = [&](ValueId value) {
    return patch.reshape(value, {shape[0], shape[1], graph.fact(value).dim(1), graph.fact(value).dim(2)});
  };
  ValueId upright =
      patch.add(product->op, {transpose(unstack(product->input(1))), transpose(unstack(product->input(0)))});
  if (terms) upright = patch.add("Add", {upright, transpose((*terms)[1])});
  const ValueId weights = patch.add("Softmax", {upright}, {{"axis", int64_t{-1}}});
  return &patch.add_node(weighted_sum.op, {weights, unstack(weighted_sum.input(1))}, 1);
}

/// Replaces `old_value` by `new_value`, which has the same elements in the same order, and its shape unless it
/// `reshapes`.
void replace_reshaped(Patch& patch, ValueId old_value, ValueId new_value, bool reshapes) {
  if (reshapes && !has_plannable_shape(patch.graph(), old_value)) return;
  patch.replace(old_value, reshapes ? patch.reshape(new_value, Dims(*patch.fact(old_value).shape)) : new_value);
}

/// Has an attention write its heads side by side, in place of the transpose that follows it.
void absorb_head_transpose(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  const Ints by_position{0, 2, 1, 3};
  const Node* source = graph.producer(node.input(0));
  const bool reshapes = source && source->op->is_view();
  if (reshapes) source = rearranged_result_of(graph, node.output(), "FusedAttention", by_position);
  const auto* attention = source ? source->as<FusedAttention>() : nullptr;
  if (!attention || attention->settings().layout != FusedAttention::Layout::by_head) return;
  if (graph.use_count(node.input(0)) != 1 || (!reshapes && node.as<Transpose>()->perm(4) != by_position)) return;
  FusedAttention::Settings settings = attention->settings();
  settings.layout = FusedAttention::Layout::by_position;
  replace_reshaped(patch, node.output(), patch.add(make_op<FusedAttention>(settings), source->inputs), reshapes);
}

/// TFLite's converter may multiply the keys by the queries, and transpose the scores. Multiplies them the other way.
bool exchange_transposed_product(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  bool transposed = false;
  const ValueId scores = absorb_matrix_transpose(graph, node.output(), transposed);
  const Node* product = graph.producer(scores);
  if (!transposed || !product || !product->as<MatMul>() || graph.use_count(scores) != 1) return false;
  const auto is_operand = [&](ValueId value) { return graph.fact(value).rank() == 4 && !graph.is_fixed(value); };
  if (!std::ranges::all_of(product->inputs, is_operand)) return false;
  const MatMul::Settings& settings = product->as<MatMul>()->settings();
  const ValueId left = settings.transpose_b ? product->input(1) : patch.add(node.op, {product->input(1)});
  const Attributes attributes{{"transB", int64_t{!settings.transpose_a}}};
  patch.replace(node.output(), patch.add("MatMul", {left, product->input(0)}, attributes));
  return true;
}

ValueId add_attention(Patch& patch, AttentionMatcher& matcher) {
  ValueId& mask = matcher.inputs[FusedAttention::kMask];
  for (const ValueId addend : matcher.addends) mask = mask == kNoValue ? addend : patch.add("Add", {addend, mask});
  for (ValueId* input : {&mask, &matcher.inputs[FusedAttention::kCondition]}) {
    if (*input == kNoValue || decide_equal(patch.fact(*input).dim(-1), matcher.key_count) == true) continue;
    *input = patch.add("Expand", {*input, patch.sizes({matcher.key_count})});
  }
  return patch.add(make_op<FusedAttention>(matcher.settings), matcher.inputs);
}

}  // namespace

void fuse_attention(Patch& patch, const Node& node) {
  if (node.as<Transpose>() && !exchange_transposed_product(patch, node)) return absorb_head_transpose(patch, node);
  if (!node.as<MatMul>()) return;
  AttentionMatcher matcher(patch.graph(), false);
  const Node* upright = add_upright_attention(patch, node);
  if (!matcher.match(upright ? *upright : node)) return;
  replace_reshaped(patch, node.output(), add_attention(patch, matcher), upright != nullptr);
}

void fuse_quantized_attention(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  if (node.as<Transpose>()) return absorb_head_transpose(patch, node);
  // A rounding that changes nothing would stand between an attention and the transpose of its heads.
  if (const auto source = node.outputs.empty() ? std::nullopt : find_repeated_rounding(graph, node.output())) {
    const Node* reader = graph.sole_consumer(node.output());
    if (reader && reader->as<Transpose>() && rearranged_result_of(graph, *source, "FusedAttention", {0, 1, 2, 3})) {
      patch.replace(node.output(), *source);
    }
    return;
  }
  AttentionMatcher matcher(graph, true);
  if (!node.as<MatMul>() || !matcher.match(node)) return;
  const auto codes = match_sole_quantizer(graph, node.output());
  const Node* reader = codes ? graph.sole_consumer(codes->codes) : nullptr;
  const bool is_rounded = reader && reader->outputs.size() == 1 && match_rounded(graph, reader->output());
  if (is_rounded) matcher.settings.coding->output = grid_of(*codes->uniform);
  patch.replace(is_rounded ? reader->output() : node.output(), add_attention(patch, matcher));
}

}  // namespace tinfer
