#include "optimizer/recognize/counted_loop.hpp"

#include <algorithm>

#include "graph/analysis.hpp"
#include "ops/control/body.hpp"
#include "ops/indexing/gather.hpp"
#include "ops/shape/concat.hpp"
#include "ops/shape/slice.hpp"
#include "optimizer/match.hpp"

namespace tinfer {
namespace {

Dim sole_element(const Fact& fact) {
  return fact.elements && fact.elements->size() == 1 ? fact.elements->front() : Dim();
}

const Node* producer_named(const Graph& graph, ValueId value, std::string_view op) {
  const Node* node = graph.producer(value);
  return node != nullptr && node->op->name() == op ? node : nullptr;
}

/// For a condition `a < b and c < d`, the least of `b - a` and `d - c`, plus `extra`. For any other, unknown.
Dim least_margin(const Graph& graph, ValueId condition, const Dim& extra, int depth = 0) {
  constexpr int kMaxDepth = 4;
  if (condition == kNoValue || depth > kMaxDepth) return {};
  condition = skip_views(graph, condition, true);
  if (const auto both = match_binary(graph, condition, kernels::BinaryFunction::bit_and)) {
    return min(least_margin(graph, (*both)[0], extra, depth + 1), least_margin(graph, (*both)[1], extra, depth + 1));
  }
  const auto sides = match_binary(graph, condition, kernels::BinaryFunction::less);
  return sides ? sole_element(graph.fact((*sides)[1])) - sole_element(graph.fact((*sides)[0])) + extra : Dim();
}

}  // namespace

ValueId skip_views(const Graph& graph, ValueId value, bool any_shape) {
  while (const Node* node = graph.producer(value)) {
    const Fact& from = graph.fact(node->input(0));
    const Fact& to = graph.fact(value);

    const bool is_view = node->op->is_view() && from.dtype == to.dtype && (any_shape || surely_same_shape(from, to));
    if (!is_view && node->op->name() != "Identity") break;
    value = node->input(0);
  }
  return value;
}

std::optional<AxisSlice> match_axis_slice(const Graph& graph, ValueId value, int axis) {
  const Node* node = graph.producer(value);
  if (node == nullptr || node->as<Slice>() == nullptr) return std::nullopt;
  const Fact& whole = graph.fact(node->input(0));
  const std::optional<Dims>& starts = graph.fact(node->input(1)).elements;
  const std::optional<Dims>& ends = graph.fact(node->input(2)).elements;
  if (!starts || !ends || !whole.shape) return std::nullopt;
  const auto listed = [&](int input, size_t index, int64_t absent) -> std::optional<int64_t> {
    if (node->input(input) == kNoValue) return absent;
    const std::optional<Ints> list = graph.fact(node->input(input)).ints();
    return list ? std::optional(list->at(index)) : std::nullopt;
  };
  std::optional<AxisSlice> slice;
  for (size_t index = 0; index < starts->size(); ++index) {
    const std::optional<int64_t> cut = listed(3, index, static_cast<int64_t>(index));
    const std::optional<int64_t> step = listed(4, index, 1);
    if (!cut || !step) return std::nullopt;
    if (normalize_axis(*cut, whole.rank()) == axis) {
      slice = {.whole = node->input(0), .start = (*starts)[index], .end = ends->at(index), .step = *step};
    } else if (*step != 1 || !surely_equal(whole.dim(*cut), graph.fact(value).dim(*cut))) {
      return std::nullopt;
    }
  }
  return slice;
}

std::optional<CountedLoop> CountedLoop::of(Graph& graph, Patch& patch, const Node& loop) {
  const auto* const op = loop.op->name() == "Loop" ? loop.as<SubgraphOp>() : nullptr;
  if (op == nullptr || loop.inputs.size() != 2 + loop.outputs.size() + op->captures()) return std::nullopt;
  if (loop.subgraphs[0].inputs.size() != loop.inputs.size()) return std::nullopt;
  CountedLoop counted(graph, loop);
  counted.trip_ = graph.solver.data_symbol("trip");
  if (!counted.analyze_trip() || !counted.count_trips()) return std::nullopt;
  try {
    counted.hoist(patch);
  } catch (const Error&) {
    return std::nullopt;  // The body cannot run, which a run will report.
  }
  return counted;
}

// An integer that starts at 0 is taken to be the trip, which holds by induction if the body adds 1 to it.
bool CountedLoop::analyze_trip() {
  Facts inputs = loop_->subgraphs[0].inputs;
  inputs[0].elements = Dims{trip_};
  std::vector<int> counters;
  for (int carried = 0; carried < carried_count(); ++carried) {
    const Fact& first = graph_->fact(initial(carried));
    if (!first.is_tensor() || next(carried) == current(carried)) continue;
    Fact& fact = inputs[carried + 2] = {.dtype = first.dtype, .shape = first.shape};
    if (!kIndices.contains(first.dtype) || !sole_element(first).is(0)) continue;
    fact.elements = Dims{trip_};
    counters.push_back(carried);
  }
  return analyze_within(body_, inputs, *graph_).empty() && std::ranges::all_of(counters, [&](int carried) {
           return surely_equal(sole_element(body_.fact(next(carried))), trip_ + 1);
         });
}

bool CountedLoop::count_trips() {
  const ValueId goes_on = body_.outputs()[0].value;
  if (loop_->input(0) == kNoValue) {
    trips_ = least_margin(*graph_, loop_->input(1), 0);
    return surely_equal(least_margin(body_, goes_on, trip_ + 1), trips_);
  }
  trips_ = sole_element(graph_->fact(loop_->input(0)));
  const auto is_true = [](const Fact& condition) { return condition.ints() == Ints{1}; };
  return trips_.known() && (loop_->input(1) == kNoValue || is_true(graph_->fact(loop_->input(1)))) &&
         is_true(body_.fact(goes_on));
}

void CountedLoop::hoist(Patch& patch) {
  outside_.assign(body_.value_count(), kNoValue);
  for (int index = 0; index + 2 < std::ssize(loop_->inputs); ++index) {
    if (index >= carried_count() || next(index) == current(index)) outside_[current(index)] = initial(index);
  }
  const auto varies = [&](ValueId value) { return value != kNoValue && outside_[value] == kNoValue; };
  for (const NodeId id : body_.order()) {
    const Node& node = body_.node(id);
    if (!node.op->is_pure() || !node.subgraphs.empty() || std::ranges::any_of(node.inputs, varies)) continue;
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& input : inputs) input = input == kNoValue ? kNoValue : outside_[input];
    const Node& copy = patch.add_node(node.op, inputs, static_cast<int>(node.outputs.size()));
    for (size_t index = 0; index < node.outputs.size(); ++index) outside_[node.outputs[index]] = copy.outputs[index];
  }
}

ValueId CountedLoop::scanned(ValueId value) const {
  const Node* read = body_.producer(skip_views(body_, value, true));
  if (read == nullptr || !surely_equal(sole_element(body_.fact(read->input(1))), trip_)) return kNoValue;
  ValueId whole = outside(read->input(0));
  if (read->op->name() == "TensorListGetItem" && whole != kNoValue) {
    const Node* list = producer_named(*graph_, skip_views(*graph_, whole), "TensorListFromTensor");
    whole = list != nullptr ? list->input(0) : kNoValue;
  } else if (gather_axis(*read->op) != 0) {
    return kNoValue;
  }
  return surely_equal(graph_->fact(whole).dim(0), trips_) ? whole : kNoValue;
}

std::optional<bool> CountedLoop::collects(int carried, ValueId item) const {
  const auto is_item = [&](ValueId value) { return skip_views(body_, value, true) == item; };
  const Fact& first = graph_->fact(initial(carried));
  const Dim length = first.is_tensor() ? first.dim(0) : first.length;
  if (const Node* set = producer_named(body_, next(carried), "TensorListSetItem")) {
    if (skip_views(body_, set->input(0)) != current(carried) || skip_views(body_, set->input(2)) != item) {
      return std::nullopt;
    }
    const Dim position = sole_element(body_.fact(set->input(1)));
    if (surely_equal(position, trip_) && surely_equal(length, trips_)) return true;
    return position.is(0) && length.is(1) ? std::optional(false) : std::nullopt;
  }

  // TFLite has a tensor for the list, and joins the item to the slices before and after it.
  const auto has_items = [&](const Fact& fact, const Dim& count) {
    return fact.is_tensor() && surely_same_shape(fact, stack_fact(body_.fact(item), 0, count));
  };
  if (is_item(next(carried)) && has_items(first, 1) && has_items(body_.fact(next(carried)), 1)) return false;
  const Node* join = producer_named(body_, skip_views(body_, next(carried), true), "Concat");
  if (join == nullptr || join->as<Concat>()->axis() != 0 || join->inputs.size() != 3) return std::nullopt;
  const auto keeps = [&](ValueId part, const Dim& start, const auto& ends_well) {
    const std::optional<AxisSlice> slice = match_axis_slice(body_, skip_views(body_, part), 0);
    return slice && skip_views(body_, slice->whole) == current(carried) && slice->step == 1 &&
           surely_equal(slice->start, start) && ends_well(slice->end);
  };
  const bool is_update =
      keeps(join->input(0), 0, [&](const Dim& end) { return surely_equal(end, trip_); }) &&
      keeps(join->input(2), trip_ + 1, [&](const Dim& end) { return decide_at_most(trips_, end) == true; }) &&
      is_item(join->input(1)) && has_items(body_.fact(join->input(1)), 1) && has_items(first, trips_);
  return is_update ? std::optional(true) : std::nullopt;
}

}  // namespace tinfer
