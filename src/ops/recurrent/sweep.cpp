#include "ops/recurrent/sweep.hpp"

#include <algorithm>
#include <numeric>

#include "ops/recurrent/pack_gates.hpp"

namespace tinfer {
namespace {

using enum Recurrent::Input;
using enum Recurrent::Output;

/// Inputs are projected ahead for about this many rows: enough for an efficient GEMM, and few enough for the cache.
constexpr int64_t kRowsProjectedAhead = 8 * kernels::kGemmRowStep;

/// Weights, either packed or as columns by depth, with an optional bias.
template <class T>
struct Projection {
  /// `y = x * weights + bias + addend`. The rows of `x` are dense; those of `y` and `addend` are `stride` apart.
  void apply(int64_t rows, const T* x, const T* addend, T* y, int64_t stride, ThreadPool& pool) {
    if constexpr (std::is_same_v<T, float>) {
      if (packed) {
        backwards = !backwards;
        return kernels::gemm({.rows = rows,
                              .a = {.data = x, .stride = depth},
                              .b = packed->matrix(weights),
                              .c = y,
                              .c_stride = stride,
                              .epilogue = {.bias = bias, .residual = addend, .residual_stride = stride},
                              .backwards = backwards},
                             pool);
      }
    }
    for (int64_t row = 0; row < rows; ++row, x += depth) {
      for (int64_t column = 0; column < columns; ++column) {
        const T start = (bias ? bias[column] : 0) + (addend ? addend[row * stride + column] : 0);
        y[row * stride + column] = std::transform_reduce(x, x + depth, weights + column * depth, start);
      }
    }
  }

  const T* weights;
  int64_t depth;
  int64_t columns;
  const T* bias;
  std::optional<kernels::WeightsFormat> packed;
  bool backwards = false;
};

/// One direction, for the sequences of the batch from `first` on.
template <class T>
class Sweep {
 public:
  Sweep(const Recurrent::Settings& settings, Context& c, int64_t direction, int64_t first, int64_t count)
      : settings_(settings), c_(c), direction_(direction), first_(first), count_(count) {}

  void run(Scratch& scratch) {
    const int64_t chunk = std::min(ceil_div(kRowsProjectedAhead, count_), steps_);
    T* inputs = scratch.take<T>(chunk * count_ * features_);
    T* projected = scratch.take<T>(chunk * count_ * width_);
    gates_ = scratch.take<T>(count_ * width_);
    reset_hidden_ = scratch.take<T>(count_ * size_);
    hidden_ = initial_state(kInitialHidden, scratch);
    cell_ = initial_state(kInitialCell, scratch);
    for (int64_t done = 0; done < steps_; done += chunk) {
      const int64_t steps = std::min(chunk, steps_ - done);
      gather_inputs(done, steps, inputs);
      from_input_.apply(steps * count_, inputs, nullptr, projected, width_, c_.pool());
      for (int64_t step = 0; step < steps; ++step) advance(time_of(done + step), projected + step * count_ * width_);
    }
    write_state(kFinalHidden, hidden_);
    write_state(kFinalCell, cell_);
  }

 private:
  const T* input_if_present(int input, int64_t offset) const {
    return c_.has_input(input) ? c_.input(input).template data<T>() + offset : nullptr;
  }

  /// `gates` of the gates, from `first_gate` on.
  Projection<T> projection(Recurrent::Input input, int64_t first_gate, int64_t gates) const {
    const bool packed = settings_.packed_input_size.has_value();
    const int64_t depth = input == kInputWeights ? features_ : size_;
    const int64_t skipped = first_gate * size_;
    const auto format_of = [&](int64_t count) { return gate_format(depth, count * size_, input == kStateWeights); };
    const int64_t offset =
        packed ? settings_.directions() * format_of(first_gate).size() + direction_ * format_of(gates).size()
               : (direction_ * width_ + skipped) * depth;
    return {.weights = input_if_present(input, offset),
            .depth = depth,
            .columns = gates * size_,
            .bias = input_if_present(kBias, (2 * direction_ + (input == kStateWeights)) * width_ + skipped),
            .packed = packed ? std::optional(format_of(gates)) : std::nullopt};
  }

  int64_t time_of(int64_t step) const {
    return direction_ == 1 || settings_.direction == Recurrent::Direction::reverse ? steps_ - 1 - step : step;
  }
  int64_t length_of(int64_t row) const { return lengths_ ? lengths_[first_ + row] : steps_; }

  int64_t state_offset(int64_t row) const {
    const int64_t item = first_ + row;
    return (settings_.batch_first ? item * settings_.directions() + direction_ : direction_ * batch_ + item) * size_;
  }

  T* output_at(int64_t time, int64_t row) const {
    const int64_t directions = settings_.directions();
    const int64_t item = first_ + row;
    return y_ + size_ * (settings_.batch_first ? (item * steps_ + time) * directions + direction_
                                               : (time * directions + direction_) * batch_ + item);
  }

  T* initial_state(int input, Scratch& scratch) const {
    T* state = scratch.take<T>(count_ * size_);
    for (int64_t row = 0; row < count_; ++row) {
      const T* given = input_if_present(input, state_offset(row));
      given ? std::copy_n(given, size_, state + row * size_) : std::fill_n(state + row * size_, size_, T{0});
    }
    return state;
  }

  /// An empty sequence ends in a state of zeros.
  void write_state(int output, const T* state) const {
    for (int64_t row = 0; row < count_ && c_.has_output(output); ++row) {
      T* to = c_.output(output).template data<T>() + state_offset(row);
      length_of(row) > 0 ? std::copy_n(state + row * size_, size_, to) : std::fill_n(to, size_, T{0});
    }
  }

  /// Copies the inputs of some steps in the order in which they are needed.
  void gather_inputs(int64_t first_step, int64_t steps, T* to) const {
    const T* x = input_if_present(kX, 0);
    for (int64_t step = first_step; step < first_step + steps; ++step) {
      for (int64_t item = first_; item < first_ + count_; ++item) {
        const int64_t row = settings_.batch_first ? item * steps_ + time_of(step) : time_of(step) * batch_ + item;
        to = std::copy_n(x + row * features_, features_, to);
      }
    }
  }

  void advance(int64_t time, const T* projected) {
    from_state_.apply(count_, hidden_, projected, gates_, width_, c_.pool());
    if (settings_.cell == Recurrent::Cell::gru) prepare_gru_candidates(projected);
    for (int64_t row = 0; row < count_; ++row) {
      if (time >= length_of(row)) {
        std::fill_n(output_at(time, row), size_, T{0});
        continue;
      }
      T* gates = gates_ + row * width_;
      T* hidden = hidden_ + row * size_;
      if (settings_.cell == Recurrent::Cell::rnn) activate(0, gates, hidden, size_);
      if (settings_.cell == Recurrent::Cell::gru) update_gru(gates, hidden);
      if (settings_.cell == Recurrent::Cell::lstm) update_lstm(gates, cell_ + row * size_, hidden);
      std::copy_n(hidden, size_, output_at(time, row));
    }
  }

  /// Clips `x` in place, and writes the function of it to `y`.
  void activate(int function, T* x, T* y, int64_t count) const {
    if (settings_.clip) {
      const T limit = *settings_.clip;
      for (int64_t i = 0; i < count; ++i) x[i] = std::clamp(x[i], -limit, limit);
    }
    functions_[function].apply(x, y, count);
  }

  /// Activates the update and reset gates, and leaves the input of the candidate's activation after them.
  void prepare_gru_candidates(const T* projected) {
    const int64_t size = size_;
    const bool reset_last = settings_.linear_before_reset;
    if (reset_last) to_candidate_.apply(count_, hidden_, nullptr, gates_ + 2 * size, width_, c_.pool());
    for (int64_t row = 0; row < count_; ++row) {
      T* gates = gates_ + row * width_;
      activate(0, gates, gates, 2 * size);
      const T* reset = gates + size;
      if (reset_last) {
        const T* from_input = projected + row * width_ + 2 * size;
        for (int64_t i = 0; i < size; ++i) gates[2 * size + i] = from_input[i] + reset[i] * gates[2 * size + i];
      } else {
        for (int64_t i = 0; i < size; ++i) reset_hidden_[row * size + i] = reset[i] * hidden_[row * size + i];
      }
    }
    if (reset_last) return;
    to_candidate_.apply(count_, reset_hidden_, projected + 2 * size, gates_ + 2 * size, width_, c_.pool());
  }

  void update_gru(T* gates, T* hidden) const {
    const int64_t size = size_;
    const T* update = gates;
    T* candidate = gates + 2 * size;
    activate(1, candidate, candidate, size);
    for (int64_t i = 0; i < size; ++i) hidden[i] = (1 - update[i]) * candidate[i] + update[i] * hidden[i];
  }

  void update_lstm(T* gates, T* cell, T* hidden) const {
    const int64_t size = size_;
    T* input = gates;
    T* output = gates + size;
    T* forget = gates + 2 * size;
    T* candidate = gates + 3 * size;
    const auto open = [&](T* gate) {
      if (peepholes_) {
        for (int64_t i = 0; i < size; ++i) gate[i] += peepholes_[gate - gates + i] * cell[i];
      }
      activate(0, gate, gate, size);
    };
    open(input);
    if (settings_.couple_gates) {
      for (int64_t i = 0; i < size; ++i) forget[i] = 1 - input[i];
    } else {
      open(forget);
    }
    activate(1, candidate, candidate, size);
    for (int64_t i = 0; i < size; ++i) cell[i] = forget[i] * cell[i] + input[i] * candidate[i];
    open(output);
    functions_[2].apply(cell, hidden, size);
    for (int64_t i = 0; i < size; ++i) hidden[i] *= output[i];
  }

  const Recurrent::Settings& settings_;
  Context& c_;
  const int64_t direction_;
  const int64_t first_;
  const int64_t count_;

  const int64_t steps_ = c_.input(kX).shape()[settings_.batch_first ? 1 : 0];
  const int64_t batch_ = c_.input(kX).shape()[settings_.batch_first ? 0 : 1];
  const int64_t features_ = c_.input(kX).shape()[2];
  const int64_t size_ = c_.output(kY).shape()[-1];
  const int64_t width_ = settings_.gates() * size_;
  const int32_t* lengths_ = c_.has_input(kLengths) ? c_.input(kLengths).template data<int32_t>() : nullptr;
  const T* peepholes_ = input_if_present(kPeepholes, direction_ * 3 * size_);
  const GateFunction* functions_ = &settings_.functions[direction_ * settings_.functions_per_direction()];
  T* y_ = c_.output(kY).template data<T>();

  const bool is_gru_ = settings_.cell == Recurrent::Cell::gru;
  Projection<T> from_input_ = projection(kInputWeights, 0, settings_.gates());
  Projection<T> from_state_ = projection(kStateWeights, 0, is_gru_ ? 2 : settings_.gates());
  Projection<T> to_candidate_ = is_gru_ ? projection(kStateWeights, 2, 1) : Projection<T>();

  T* gates_ = nullptr;
  T* reset_hidden_ = nullptr;
  T* hidden_ = nullptr;
  T* cell_ = nullptr;
};

}  // namespace

void run_sweeps(const Recurrent::Settings& settings, Context& c) {
  // Outputs may be allocated on first use, which must not happen on two threads.
  for (int output = 0; output < c.output_count(); ++output) c.output(output);

  // Directions and groups of sequences are independent. A lone sweep shares out each of its steps instead.
  constexpr int64_t kMinGroup = 4;
  const int64_t batch = c.input(kX).shape()[settings.batch_first ? 0 : 1];
  const int64_t groups = std::clamp<int64_t>(batch / kMinGroup, 1, ceil_div(c.pool().threads(), settings.directions()));
  dispatch_float(c.input(kX).dtype(), [&]<class T>() {
    c.pool().for_each(settings.directions() * groups, [&](int64_t task, Scratch& scratch) {
      const int64_t first = batch * (task % groups) / groups;
      const int64_t end = batch * (task % groups + 1) / groups;
      Sweep<T>(settings, c, task / groups, first, end - first).run(scratch);
    });
  });
}

}  // namespace tinfer
