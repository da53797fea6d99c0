#include <algorithm>

#include "core/error.hpp"
#include "kernels/copy.hpp"
#include "ops/control/body.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

/// An attribute with an axis or a direction for each scanned input or output. Left out, it is all zeros.
class ScanSetting {
 public:
  ScanSetting(const Attributes& attributes, std::string_view name)
      : name_(name), values_(attributes.get<Ints>(name, {})) {}

  void expect_count(int64_t count) const {
    require(values_.empty() || values_.size() == count, "'{}' has {} elements, expected {}", name_, values_.size(),
            count);
  }
  int64_t operator[](size_t index) const { return values_.empty() ? 0 : values_[index]; }

 private:
  std::string_view name_;
  Ints values_;
};

/// Lends the slices of a tensor along an axis, one at a time.
class SliceReader {
 public:
  SliceReader(const Tensor& whole, int64_t axis) : whole_(whole) {
    const int position = normalize_axis(axis, whole.rank());
    const Strides strides = dense_strides(whole.shape());
    for (int other = 0; other < whole.rank(); ++other) {
      if (other == position) continue;
      shape_.push_back(whole.shape()[other]);
      from_.strides.push_back(strides[other]);
    }
    count_ = whole.shape()[position];
    step_ = strides[position];
    if (whole.shape().product(0, position) > 1) gathered_ = Tensor(whole.dtype(), shape_);
  }

  int64_t count() const { return count_; }

  Tensor at(int64_t index, ThreadPool& pool) {
    const DType dtype = whole_.dtype();
    from_.offset = index * step_;
    if (whole_.size() == 0) return {dtype, shape_};
    if (!gathered_.defined()) return Tensor::view(dtype, shape_, whole_.raw() + from_.offset * size_of(dtype));
    kernels::copy(whole_, from_, gathered_, pool);
    return Tensor::view(dtype, shape_, gathered_.raw());
  }

 private:
  Tensor whole_;
  Tensor gathered_;  // For slices that are not contiguous.
  Shape shape_;
  kernels::Placement from_;
  int64_t count_;
  int64_t step_;
};

/// Inputs: the states, the scanned tensors, the captures. Its body maps (states..., slices..., captures...) to
/// (states..., scan outputs...). With `batched`, as in opset 8, each row of a batch is scanned on its own, and an
/// optional first input has their lengths.
class Scan final : public SubgraphOp {
 public:
  explicit Scan(const Attributes& attributes)
      : SubgraphOp(attributes),
        batched_(attributes.get<bool>("batched", false)),
        scanned_(attributes.get<int64_t>("num_scan_inputs")),
        input_axes_(attributes, "scan_input_axes"),
        output_axes_(attributes, "scan_output_axes"),
        input_reversed_(attributes, batched_ ? "directions" : "scan_input_directions"),
        output_reversed_(attributes, "scan_output_directions") {}

  std::string_view name() const override { return "Scan"; }

  void rules(Rules& r) const override {
    const int states = check_counts(r);
    Facts inputs = input_facts(r, first_input());
    const Dim batch = batched_ ? remove_batch_axis(r, std::span(inputs).first(states + scanned_)) : Dim();
    Dim trips;
    for (int index = 0; index < scanned_; ++index) {
      const DimTerm length = r.input(first_input() + states + index).shape[batched_ ? 1 : input_axes_[index]];
      r.equal(length, trips);
      if (!trips.known()) trips = length;
      inputs[states + index] = slice_fact(inputs[states + index], input_axes_[index]);
    }
    // The states of a batch must keep their shapes, to be stacked.
    for (int index = 0; batched_ && index < states; ++index) r.alike(r.output(index), r.input(index + 1));
    const std::optional<Facts> outputs = batched_ ? infer_body(r, 0, inputs, r.output_count())
                                                  : infer_loop(r, inputs, {.count = states}, r.output_count(), trips);
    for (int index = states; outputs && index < r.output_count(); ++index) {
      const Fact stack = stack_fact((*outputs)[index], output_axes_[index - states], trips);
      r.matches(r.output(index), batched_ ? stack_fact(stack, 0, batch) : stack);
    }
  }

  void eval(Context& c) const override {
    if (batched_) return eval_batch(c);
    const int states = state_count(c.input_count());
    std::vector<Value> inputs = input_values(c, 0);
    const Shape& first = c.input(states).shape();
    const int64_t length = first[normalize_axis(input_axes_[0], first.rank())];
    std::vector<TripStack> stacks(c.output_count() - states, TripStack(length));
    scan(c, inputs, {.length = length, .trips = length}, stacks);
    for (int index = 0; index < states; ++index) c.set_output(index, inputs[index]);
    for (int index = states; index < c.output_count(); ++index) {
      stacks[index - states].finish(c, index, {length}, output_axes_[index - states]);
    }
  }

 private:
  /// One scan, over the first `trips` of `length` slices, whose outputs go into the stacks from `offset` on.
  struct Row {
    int64_t length = 0;
    int64_t trips = 0;
    int64_t offset = 0;
  };

  int first_input() const { return batched_ ? 1 : 0; }
  int state_count(int inputs) const { return static_cast<int>(inputs - first_input() - captures_ - scanned_); }

  int check_counts(Rules& r) const {
    const int own = r.input_count() - first_input() - captures_;
    require(scanned_ >= 1 && scanned_ <= own, "'num_scan_inputs' is {}, expected 1 to {}", scanned_, own);
    const int states = state_count(r.input_count());
    require(states <= r.output_count(), "has {} states, but {} outputs", states, r.output_count());
    input_axes_.expect_count(scanned_);
    input_reversed_.expect_count(scanned_);
    output_axes_.expect_count(r.output_count() - states);
    output_reversed_.expect_count(r.output_count() - states);
    return states;
  }

  /// Returns the size of the batch.
  static Dim remove_batch_axis(Rules& r, std::span<Fact> inputs) {
    DimTerm batch = r.input(1).shape[0];
    r.equal(r.input(0).dtype, DType::int64);
    r.equal(r.input(0).shape, {batch});
    for (int index = 0; index < std::ssize(inputs); ++index) {
      r.equal(r.input(index + 1).shape[0], batch);
      inputs[index] = slice_fact(inputs[index], 0);
    }
    return batch;
  }

  /// Leaves the last states in `inputs`.
  void scan(Context& c, std::vector<Value>& inputs, const Row& row, std::span<TripStack> stacks) const {
    const int states = state_count(c.input_count());
    std::vector<SliceReader> readers;
    for (int index = 0; index < scanned_; ++index) {
      const int64_t length = readers.emplace_back(inputs[states + index].tensor(), input_axes_[index]).count();
      require(length == row.length, "the scanned inputs have the lengths {} and {}", row.length, length);
    }
    std::vector<Value> outputs;
    for (int64_t trip = 0; trip < row.trips; ++trip) {
      const auto position = [&](int64_t reversed) { return reversed != 0 ? row.trips - 1 - trip : trip; };
      for (int index = 0; index < scanned_; ++index) {
        inputs[states + index] = readers[index].at(position(input_reversed_[index]), c.pool());
      }
      c.run_subgraph(0, inputs, outputs);
      std::move(outputs.begin(), outputs.begin() + states, inputs.begin());
      for (size_t index = 0; index < stacks.size(); ++index) {
        stacks[index].put(row.offset + position(output_reversed_[index]), outputs[states + index].tensor());
      }
    }
  }

  void eval_batch(Context& c) const {
    const int states = state_count(c.input_count());
    const Tensor& first = c.input(states + 1);
    require(first.rank() >= 2, "a scanned input has rank {}, expected at least 2", first.rank());
    const int64_t batch = first.shape()[0];
    const int64_t length = first.shape()[1];
    const Ints lengths = c.has_input(0) ? c.input(0).to_vector<int64_t>() : Ints(batch, length);
    std::vector<SliceReader> rows;
    for (int index = 0; index < states + scanned_; ++index) {
      const int64_t count = rows.emplace_back(c.input(index + 1), 0).count();
      require(count == batch && count == std::ssize(lengths), "input {} has a batch of {}, expected {}", index + 1,
              count, lengths.size());
    }
    std::vector<TripStack> stacks(states, TripStack(batch));
    stacks.resize(c.output_count(), TripStack(batch * length));
    std::vector<Value> inputs = input_values(c, 1);
    for (int64_t row = 0; row < batch; ++row) {
      require(lengths[row] >= 0 && lengths[row] <= length, "a length is {}, expected 0 to {}", lengths[row], length);
      for (size_t index = 0; index < rows.size(); ++index) inputs[index] = rows[index].at(row, c.pool());
      scan(c, inputs, {.length = length, .trips = lengths[row], .offset = row * length},
           std::span(stacks).subspan(states));
      for (int index = 0; index < states; ++index) stacks[index].put(row, inputs[index].tensor());
    }
    for (int index = 0; index < c.output_count(); ++index) {
      stacks[index].finish(c, index, index < states ? Shape{batch} : Shape{batch, length});
    }
  }

  bool batched_;
  int64_t scanned_;
  ScanSetting input_axes_;
  ScanSetting output_axes_;
  ScanSetting input_reversed_;
  ScanSetting output_reversed_;
};

}  // namespace

void register_scan(Registry& registry) { registry.add<Scan>("Scan"); }

}  // namespace tinfer
