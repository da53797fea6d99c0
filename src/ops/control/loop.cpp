#include <limits>

#include "ops/control/body.hpp"
#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

bool is_known_true(const Fact& condition) { return condition.dtype == DType::boolean && condition.ints() == Ints{1}; }

/// Inputs: the most trips and the first condition (either may be absent), the carried values, the captures.
/// Its body maps (trip, condition, carried..., captures...) to (condition, carried..., scan outputs...).
class Loop final : public SubgraphOp {
 public:
  explicit Loop(const Attributes& attributes)
      : SubgraphOp(attributes),
        trip_shape_(attributes.get<bool>("trip_is_list", false) ? Shape{1} : Shape{}),
        true_(Tensor::of<bool>(attributes.get<bool>("condition_is_list", false) ? Shape{1} : Shape{}, {true})) {}

  std::string_view name() const override { return "Loop"; }

  void rules(Rules& r) const override {
    const int carried = r.input_count() - captures_ - 2;
    require(carried >= 0, "needs 2 inputs, but has {}", carried + 2);
    require(carried <= r.output_count(), "carries {} values, but has {} outputs", carried, r.output_count());
    r.equal(r.input(0).dtype, DType::int64);
    r.equal(r.input(1).dtype, DType::boolean);
    expect_one_element(r, r.input(0));
    expect_one_element(r, r.input(1));

    Facts inputs = input_facts(r, 2);
    inputs.insert(inputs.begin(), {Fact::tensor(DType::int64, Dims(trip_shape_.rank(), 1)), Fact::of(true_)});
    const auto infer = [&](const Dim& trips) {
      return infer_loop(r, inputs, {.first_input = 2, .first_output = 1, .count = carried}, r.output_count() + 1,
                        trips);
    };
    const std::optional<Facts> outputs = infer(Dim());
    if (!outputs) return;
    const Dim trips = count_trips(r, outputs->front());
    if (trips.known()) infer(trips);
    for (int index = carried; index < r.output_count(); ++index) {
      r.matches(r.output(index), stack_fact((*outputs)[index + 1], 0, trips));
    }
  }

  void eval(Context& c) const override {
    const int carried = c.input_count() - captures_ - 2;
    const int64_t limit = c.has_input(0) ? c.input(0).item<int64_t>() : std::numeric_limits<int64_t>::max();
    std::vector<TripStack> stacks(c.output_count() - carried, TripStack(1));

    int64_t trip = 0;
    std::vector<Value> inputs = input_values(c, 0);
    // The body only borrows the counter, so an output that keeps it is a copy.
    inputs[0] = Tensor::view(DType::int64, trip_shape_, &trip);
    inputs[1] = true_;
    std::vector<Value> outputs;
    for (bool go = !c.has_input(1) || c.input(1).item<bool>(); go && trip < limit; ++trip) {
      c.run_subgraph(0, inputs, outputs);
      require(outputs[0].tensor().size() == 1, "the body's condition is {}, expected one element", outputs[0]);
      go = outputs[0].tensor().item<bool>();
      for (int index = 0; index < carried; ++index) inputs[index + 2] = std::move(outputs[index + 1]);
      for (size_t index = 0; index < stacks.size(); ++index)
        stacks[index].put(trip, outputs[carried + index + 1].tensor());
    }
    for (int index = 0; index < carried; ++index) c.set_output(index, inputs[index + 2]);
    for (int index = carried; index < c.output_count(); ++index) stacks[index - carried].finish(c, index, {trip});
  }

 private:
  // The body can stop a loop that has no condition input: that is how ONNX Script writes `break`.
  static Dim count_trips(Rules& r, const Fact& next_condition) {
    const std::optional<Dims>& limit = r.input(0).fact().elements;
    const bool goes_on = (!r.input(1) || is_known_true(r.input(1).fact())) && is_known_true(next_condition);
    return goes_on && limit && limit->size() == 1 ? max(limit->front(), 0) : Dim();
  }

  Shape trip_shape_;
  Tensor true_;
};

}  // namespace

void register_loop(Registry& registry) { registry.add<Loop>("Loop"); }

}  // namespace tinfer
