// The operators that move the steps of each sequence in a batch by a number of its own.
#include <algorithm>

#include "core/error.hpp"
#include "kernels/copy.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

/// Reverses the first steps of each sequence.
class ReverseSequence final : public Op {
 public:
  explicit ReverseSequence(const Attributes& attributes) : batch_axis_(attributes.get<int64_t>("batch_axis", 1)) {
    const auto time_axis = attributes.get<int64_t>("time_axis", 0);
    require(std::min(batch_axis_, time_axis) == 0 && std::max(batch_axis_, time_axis) == 1,
            "the batch and time axes are {} and {}, expected 0 and 1 in either order", batch_axis_, time_axis);
  }

  std::string_view name() const override { return "ReverseSequence"; }
  bool moves(int input) const override { return input == 0; }

  void rules(Rules& r) const override {
    const auto [x, lengths] = r.inputs<2>();
    r.at_least(x.rank, 2);
    r.equal(lengths.dtype, DType::int64);
    r.equal(lengths.shape, {x.shape[batch_axis_]});
    r.alike(r.output(), x);
  }

  void eval(Context& c) const override {
    const Tensor& x = c.input(0);
    const auto lengths = c.input(1).values<int64_t>();
    const int64_t steps = x.shape()[1 - batch_axis_];
    const int64_t block = x.shape().product(2, x.rank());
    const int64_t sample_stride = batch_axis_ == 0 ? steps : 1;
    const int64_t step_stride = batch_axis_ == 0 ? 1 : std::ssize(lengths);

    const Scratch::Frame frame(c.pool().scratch());
    const std::span offsets(c.pool().scratch().take<int64_t>(x.size() / block), x.size() / block);
    for (int64_t sample = 0; sample < std::ssize(lengths); ++sample) {
      const int64_t length = lengths[sample];
      require(length >= 0 && length <= steps, "a sequence has the length {}, expected 0 to {}", length, steps);
      const auto position = [&](int64_t step) { return sample * sample_stride + step * step_stride; };
      for (int64_t step = 0; step < steps; ++step) {
        offsets[position(step)] = position(step < length ? length - 1 - step : step) * block;
      }
    }
    kernels::gather_blocks(x, offsets, block, 0, c.output(), c.pool());
  }

 private:
  int64_t batch_axis_;
};

/// Writes new steps into a cache of each sequence. Inputs: the cache, the steps, and optionally where each starts.
class TensorScatter final : public Op {
 public:
  explicit TensorScatter(const Attributes& attributes)
      : axis_(attributes.get<int64_t>("axis", -2)), mode_(attributes.choice<Mode>("mode", {"linear", "circular"})) {}

  std::string_view name() const override { return "TensorScatter"; }

  void rules(Rules& r) const override {
    const Term cache = r.inputs<3>(2)[0];
    const Term update = r.input(1);
    const Term starts = r.input(2);
    r.alike(r.output(), cache);
    r.equal(update.dtype, cache.dtype);
    r.equal(update.rank, cache.rank);
    r.equal(starts.dtype, DType::int64);
    r.equal(starts.shape, {cache.shape[0]});
    r.given(cache.rank, [&](int rank) {
      const int time = normalize_axis(axis_, rank);
      require(time > 0, "the axis {} is that of the batch", axis_);
      for (int axis = 0; axis < rank; ++axis) {
        axis == time ? r.at_most(update.shape[axis], cache.shape[axis])
                     : r.equal(update.shape[axis], cache.shape[axis]);
      }
    });
  }

  void eval(Context& c) const override {
    const Tensor& update = c.input(1);
    Tensor& y = c.output();
    const auto from = kernels::Placement::dense(update.shape());
    const auto to = kernels::Placement::dense(y.shape());
    kernels::copy(c.input(0), to, y, c.pool());

    const int time = normalize_axis(axis_, y.rank());
    const int64_t capacity = y.shape()[time];
    const int64_t steps = update.shape()[time];
    Shape part = update.shape();
    part[0] = 1;
    for (int64_t sample = 0; sample < y.shape()[0]; ++sample) {
      const auto write = [&](int64_t first, int64_t count, int64_t position) {
        part[time] = count;
        kernels::copy(part, update, from.moved(0, sample).moved(time, first), y,
                      to.moved(0, sample).moved(time, position), c.pool());
      };
      int64_t start = c.has_input(2) ? c.input(2).data<int64_t>()[sample] : 0;
      if (mode_ == Mode::circular) start = (start % capacity + capacity) % capacity;
      require(mode_ == Mode::circular || (start >= 0 && start <= capacity - steps),
              "{} steps from position {} do not fit in a cache of {}", steps, start, capacity);
      const int64_t before_wrap = std::min(steps, capacity - start);
      write(0, before_wrap, start);
      write(before_wrap, steps - before_wrap, 0);
    }
  }

 private:
  enum class Mode : uint8_t { linear, circular };

  int64_t axis_;
  Mode mode_;
};

}  // namespace

void register_per_sample(Registry& registry) {
  registry.add<ReverseSequence>("ReverseSequence");
  registry.add<TensorScatter>("TensorScatter");
}

}  // namespace tinfer
