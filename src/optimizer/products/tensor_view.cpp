#include "optimizer/products/tensor_view.hpp"

#include <algorithm>

#include "ops/shape/transpose.hpp"
#include "optimizer/match.hpp"

namespace tinfer {
namespace {

std::optional<TensorView> reshape_view(const TensorView& view, const Dims& shape) {
  std::vector<TensorView::Run> runs;
  for (const auto& axis : view.axes) runs.insert(runs.end(), axis.begin(), axis.end());
  TensorView result{.last_axis = view.last_axis, .offset = view.offset};
  auto run = runs.begin();
  for (const Dim& size : shape) {
    auto& axis = result.axes.emplace_back();
    for (Dim covered = 1; covered != size; covered = covered * axis.back().size) {
      if (run == runs.end()) return std::nullopt;
      const int64_t wanted = floor_div(size, covered).constant().value_or(0);
      const int64_t available = run->size.constant().value_or(0);
      if (wanted > 1 && available > wanted && available % wanted == 0) {
        run->size = available / wanted;
        axis.push_back({.axis = run->axis, .step = run->step * (available / wanted), .size = wanted});
      } else {
        axis.push_back(*run++);
      }
    }
  }
  return run == runs.end() ? std::optional(result) : std::nullopt;
}

/// `size` elements of `axis` from `start` on, which counts from the end if it is negative.
std::optional<TensorView> narrow_view(TensorView view, int axis, int64_t start, const Dim& size) {
  auto& runs = view.axes[axis];
  if (runs.size() != 1 || runs[0].axis != view.last_axis || !runs[0].size.is_constant() || !size.is_constant()) {
    return std::nullopt;
  }
  const int64_t whole = *runs[0].size.constant();
  if (start < 0) start += whole;
  if (start < 0 || start > whole - *size.constant()) return std::nullopt;
  view.offset += start * runs[0].step;
  runs[0].size = size;
  if (size.is(1)) runs.clear();
  return view;
}

/// The view after an Expand that keeps the rank, and repeats a constant number of times.
std::optional<TensorView> expand_view(TensorView view, const Dims& before, const Dims& after) {
  if (before.size() != after.size()) return std::nullopt;
  for (size_t axis = 0; axis < after.size(); ++axis) {
    if (before[axis] == after[axis]) continue;
    if (!before[axis].is(1) || after[axis].constant().value_or(0) < 2) return std::nullopt;
    view.axes[axis] = {{.axis = TensorView::Run::kRepeated, .step = 0, .size = after[axis]}};
  }
  return view;
}

/// Where a Slice or a Split starts `value`, along the only axis that it shortens.
std::optional<int64_t> start_of_part(const Graph& graph, const Node& node, ValueId value, int axis) {
  if (node.op->name() == "Split") {
    Dim start = 0;
    for (auto part = node.outputs.begin(); *part != value; ++part) start = start + graph.fact(*part).dim(axis);
    return start.constant();
  }
  const auto starts = graph.fact(node.input(1)).ints();
  const bool unit_step = node.input(4) == kNoValue || graph.fact(node.input(4)).ints() == Ints{1};
  return starts && starts->size() == 1 && unit_step ? std::optional(starts->front()) : std::nullopt;
}

}  // namespace

std::optional<TensorView> TensorView::of(const Fact& fact) {
  if (!has_known_sizes(fact)) return std::nullopt;
  TensorView view{.last_axis = fact.rank() - 1};
  for (int axis = 0; axis < fact.rank(); ++axis) {
    auto& runs = view.axes.emplace_back();
    if (!fact.dim(axis).is(1)) runs.push_back({.axis = axis, .step = 1, .size = fact.dim(axis)});
  }
  return view;
}

bool TensorView::can_follow(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  if (!node || !node->settled || !has_known_sizes(graph.fact(value))) return false;
  const std::string_view name = node->op->name();
  return node->op->is_view() || name == "Transpose" || name == "Gather" || name == "Slice" || name == "Split" ||
         name == "Expand";
}

std::optional<TensorView> TensorView::through(const Graph& graph, ValueId value) const {
  const Node& node = *graph.producer(value);
  const Dims& before = *graph.fact(node.input(0)).shape;
  const Dims& after = *graph.fact(value).shape;
  const auto rank = static_cast<int>(before.size());
  if (node.op->is_view()) return reshape_view(*this, after);
  if (node.op->name() == "Expand") return expand_view(*this, before, after);
  if (const auto* transpose = node.as<Transpose>()) {
    TensorView view = *this;
    std::ranges::transform(transpose->perm(rank), view.axes.begin(), [&](int64_t axis) { return axes[axis]; });
    return view;
  }
  const auto axis = static_cast<int>(std::ranges::mismatch(before, after).in1 - before.begin());
  if (node.op->name() == "Gather") {
    // A scalar index removes an axis. Which one is in doubt only between neighbours of the same size.
    const Fact& index = graph.fact(node.input(1));
    if (index.rank() != 0 || !index.ints() || (axis > 0 && before[axis - 1] == before[axis])) return std::nullopt;
    const auto view = narrow_view(*this, axis, index.ints()->front(), 1);
    return view ? reshape_view(*view, after) : std::nullopt;
  }
  const auto start = axis < rank ? start_of_part(graph, node, value, axis) : std::nullopt;
  return start ? narrow_view(*this, axis, *start, after[axis]) : std::nullopt;
}

}  // namespace tinfer
