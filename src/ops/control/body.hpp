// What the operators with subgraphs share.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tinfer/op/attributes.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// An operator whose last inputs are the values that its subgraphs capture.
class SubgraphOp : public Op {
 public:
  explicit SubgraphOp(const Attributes& attributes)
      : captures_(static_cast<int>(attributes.get<int64_t>("captures", 0))) {}

  int captures() const { return captures_; }

 protected:
  int captures_;
};

/// The facts, or the values, of the node's inputs from `first` on. All must be present.
Facts input_facts(Rules& r, int first);
std::vector<Value> input_values(const Context& c, int first);

/// The facts of a subgraph's outputs, of which there must be `count`.
std::optional<Facts> infer_body(Rules& r, int subgraph, const Facts& inputs, int count);

/// The values that a loop hands from one trip to the next, by their positions in its body.
struct Carried {
  int first_input = 0;
  int first_output = 0;
  int count = 0;
};

/// States the facts of the node's first outputs, which are the carried values after `trips` trips. `inputs` are those
/// of the first trip. Returns what holds of the body's `output_count` outputs on every trip, unless it cannot run.
std::optional<Facts> infer_loop(Rules& r, Facts inputs, const Carried& carried, int output_count, const Dim& trips);

/// What holds of one slice of a tensor along `axis`.
Fact slice_fact(const Fact& whole, int64_t axis);

/// What holds of `count` such tensors stacked along a new axis.
Fact stack_fact(const Fact& item, int64_t axis, const Dim& count);

/// Collects one tensor from each trip of a loop, in amortised linear time.
class TripStack {
 public:
  /// Room for `expected` items is made at once, and more as it is needed.
  explicit TripStack(int64_t expected) : expected_(expected) {}

  void put(int64_t position, const Tensor& item);

  /// Makes the items an output, with the `leading` axes before their own. Positions that were left out hold zeros.
  /// A single leading axis is moved to `axis`.
  void finish(Context& c, int output, const Shape& leading, int64_t axis = 0);

 private:
  void reserve(int64_t count, DType dtype);

  int64_t expected_;
  int64_t filled_ = 0;  // No position from here on has been written.
  Shape item_shape_;
  Tensor rows_;  // [capacity, elements of an item]
};

}  // namespace tinfer
