// What a Loop does on each trip, for rewrites that replace the whole loop.
#pragma once

#include <optional>
#include <vector>

#include "optimizer/patch.hpp"

namespace tinfer {

/// Steps back over identities, and over any views if `any_shape` or else those that keep the shape.
ValueId skip_views(const Graph& graph, ValueId value, bool any_shape = false);

/// A Slice along one axis, which keeps all of the others.
struct AxisSlice {
  ValueId whole;
  Dim start;  ///< These two are as they are given, not clamped.
  Dim end;
  int64_t step;
};
std::optional<AxisSlice> match_axis_slice(const Graph& graph, ValueId value, int axis);

/// A loop whose number of trips is known before it starts. Its body is analysed with the trip as a symbol, and what is
/// the same on every trip is repeated outside, through the patch.
class CountedLoop {
 public:
  static std::optional<CountedLoop> of(Graph& graph, Patch& patch, const Node& loop);

  const Graph& body() const { return body_; }
  const Dim& trips() const { return trips_; }

  /// The carried values are numbered as the loop's outputs. These two are values of the body.
  int carried_count() const { return static_cast<int>(loop_->outputs.size()); }
  ValueId current(int carried) const { return body_.inputs()[carried + 2]; }
  ValueId next(int carried) const { return skip_views(body_, body_.outputs()[carried + 1].value); }
  ValueId initial(int carried) const { return loop_->inputs[carried + 2]; }

  /// The outer value that equals one of the body on every trip, or kNoValue.
  ValueId outside(ValueId value) const { return outside_[value]; }

  /// The outer tensor of which `value` has the elements of the next slice on each trip, or kNoValue.
  ValueId scanned(ValueId value) const;

  /// If a carried list or tensor collects the elements of `item`: whether from each trip, or else from the last.
  std::optional<bool> collects(int carried, ValueId item) const;

 private:
  CountedLoop(const Graph& graph, const Node& loop) : graph_(&graph), loop_(&loop), body_(*loop.subgraphs[0].graph) {}

  bool analyze_trip();
  bool count_trips();
  void hoist(Patch& patch);

  const Graph* graph_;
  const Node* loop_;
  Graph body_;
  Dim trip_;
  Dim trips_;
  std::vector<ValueId> outside_;
};

}  // namespace tinfer
