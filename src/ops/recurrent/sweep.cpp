#include "ops/recurrent/sweep.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/lockstep.hpp"
#include "ops/recurrent/pack_gates.hpp"

namespace tinfer {
namespace {

using enum Recurrent::Input;
using enum Recurrent::Output;

/// Inputs are projected ahead for about this many rows: enough for an efficient GEMM, and few enough for the cache.
constexpr int64_t kRowsProjectedAhead = 8 * kernels::kGemmRowStep;

/// The multiply-adds of a step that are worth a thread of their own.
constexpr int64_t kMinPartWork = 64 << 10;

/// One step, for the hidden units from `first` up to `end`.
template <class T>
struct RecurrentStep {
  int64_t time;
  int64_t first;
  int64_t end;
  bool backwards;      ///< The order in which the weights are read, which alternates.
  const T* projected;  ///< The inputs of the gates.
  const T* hidden;
  T* next_hidden;

  int64_t units() const { return end - first; }
};

/// Weights, either packed or as columns by depth, with an optional bias. They compute `y = x * weights + bias +
/// addend`, where the rows of `x` are dense, and those of `y` and `addend` are `stride` apart.
template <class T>
struct Projection {
  void apply(int64_t rows, const T* x, const T* addend, T* y, bool backwards, ThreadPool& pool) const {
    if constexpr (std::is_same_v<T, float>) {
      if (packed) return kernels::gemm(product(rows, x, addend, y, backwards), pool);
    }
    for (int64_t row = 0; row < rows; ++row, x += depth) {
      for (int64_t column = 0; column < columns; ++column) {
        const T start = (bias ? bias[column] : 0) + (addend ? addend[row * stride + column] : 0);
        y[row * stride + column] = std::transform_reduce(x, x + depth, weights + column * depth, start);
      }
    }
  }

  /// From the hidden state to the step's units of each gate. Only packed weights can serve less than all units.
  void apply(int64_t rows, const RecurrentStep<T>& step, const T* addend, T* y, ThreadPool& pool) const {
    if (step.units() == depth) return apply(rows, step.hidden, addend, y, step.backwards, pool);
    if constexpr (std::is_same_v<T, float>) {
      const kernels::Gemm whole = product(rows, step.hidden, addend, y, step.backwards);
      for (int64_t done = 0; done < columns; done += depth) {
        const int64_t gate = step.backwards ? columns - depth - done : done;
        kernels::gemm(whole.column_slice(gate + step.first, step.units()), pool.scratch());
      }
    }
  }

  kernels::Gemm product(int64_t rows, const T* x, const T* addend, T* y, bool backwards) const {
    return {.rows = rows,
            .a = {.data = x, .stride = depth},
            .b = packed->matrix(weights),
            .c = y,
            .c_stride = stride,
            .epilogue = {.bias = bias, .residual = addend, .residual_stride = stride},
            .backwards = backwards};
  }

  const T* weights;
  int64_t depth;
  int64_t columns;
  int64_t stride;
  const T* bias;
  std::optional<kernels::WeightsFormat> packed;
};

/// One direction, for the sequences of the batch from `first` on.
template <class T>
class Sweep {
 public:
  Sweep(const Recurrent::Settings& settings, Context& c, int64_t direction, int64_t first, int64_t count)
      : settings_(settings), c_(c), direction_(direction), first_(first), count_(count) {}

  /// Divides the hidden units among up to `threads` threads.
  void run(int64_t threads, Scratch& scratch) {
    const int64_t chunk = std::min(ceil_div(kRowsProjectedAhead, count_), steps_);
    T* inputs = scratch.take<T>(chunk * count_ * features_);
    T* projected = scratch.take<T>(chunk * count_ * width_);
    gates_ = scratch.take<T>(count_ * width_);
    reset_hidden_ = scratch.take<T>(count_ * size_);
    cell_ = initial_state(kInitialCell, scratch);
    const std::array hidden{initial_state(kInitialHidden, scratch), scratch.take<T>(count_ * size_)};
    const int64_t parts = std::min(threads, most_parts());
    const auto first_unit = [&](int64_t part) {
      return part == parts ? size_ : size_ * part / parts / kernels::kPackedColumnStep * kernels::kPackedColumnStep;
    };
    for (int64_t done = 0; done < steps_; done += chunk) {
      const int64_t steps = std::min(chunk, steps_ - done);
      gather_inputs(done, steps, inputs);
      from_input_.apply(steps * count_, inputs, nullptr, projected, false, c_.pool());
      run_in_lockstep(c_.pool(), steps, parts, [&](int64_t step, int64_t part) {
        const bool odd = (done + step) % 2 == 1;
        advance({.time = time_of(done + step),
                 .first = first_unit(part),
                 .end = first_unit(part + 1),
                 .backwards = odd,
                 .projected = projected + step * count_ * width_,
                 .hidden = hidden[odd],
                 .next_hidden = hidden[!odd]});
      });
    }
    write_state(kFinalHidden, hidden[steps_ % 2]);
    write_state(kFinalCell, cell_);
  }

 private:
  using Step = RecurrentStep<T>;

  /// Each gate's weights must be cut at the same units, and a GRU that resets first needs all its units half way.
  int64_t most_parts() const {
    if (!from_state_.packed || size_ % kernels::kPackedColumnStep != 0) return 1;
    if (is_gru_ && !settings_.linear_before_reset) return 1;
    return std::max<int64_t>(std::min(count_ * size_ * width_ / kMinPartWork, size_ / kernels::kPackedColumnStep), 1);
  }

  const T* input_if_present(int input, int64_t offset) const {
    return c_.has_input(input) ? c_.input(input).template data<T>() + offset : nullptr;
  }

  /// `gates` of the gates, from `first_gate` on.
  Projection<T> projection(Recurrent::Input input, int64_t first_gate, int64_t gates) const {
    const bool packed = settings_.packed_input_size.has_value();
    const int64_t depth = input == kInputWeights ? features_ : size_;
    const int64_t skipped = first_gate * size_;
    const auto format_of = [&](int64_t count) {
      return gate_format(depth, count * size_, input == kStateWeights, settings_.bf16);
    };
    const int64_t offset =
        packed ? settings_.directions() * format_of(first_gate).size() + direction_ * format_of(gates).size()
               : (direction_ * width_ + skipped) * depth;
    return {.weights = input_if_present(input, offset),
            .depth = depth,
            .columns = gates * size_,
            .stride = width_,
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

  /// A stated length of 0 ends in a state of zeros, as in ONNX Runtime. Otherwise no steps leave the state as it was.
  void write_state(int output, const T* state) const {
    for (int64_t row = 0; row < count_ && c_.has_output(output); ++row) {
      T* to = c_.output(output).template data<T>() + state_offset(row);
      !lengths_ || length_of(row) > 0 ? std::copy_n(state + row * size_, size_, to) : std::fill_n(to, size_, T{0});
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

  void advance(const Step& step) const {
    from_state_.apply(count_, step, step.projected, gates_, c_.pool());
    if (is_gru_) prepare_gru_candidates(step);
    const int64_t units = step.units();
    for (int64_t row = 0; row < count_; ++row) {
      const int64_t state = row * size_ + step.first;
      T* gates = gates_ + row * width_ + step.first;
      T* hidden = step.next_hidden + state;
      T* output = output_at(step.time, row) + step.first;
      if (step.time >= length_of(row)) {
        std::copy_n(step.hidden + state, units, hidden);
        std::fill_n(output, units, T{0});
        continue;
      }
      if (settings_.cell == Recurrent::Cell::rnn) activate(0, gates, output, units);
      if (settings_.cell == Recurrent::Cell::gru) update_gru(gates, step.hidden + state, output, units);
      if (settings_.cell == Recurrent::Cell::lstm) update_lstm(gates, cell_ + state, output, step.first, units);
      std::copy_n(output, units, hidden);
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
  void prepare_gru_candidates(const Step& step) const {
    const int64_t units = step.units();
    const bool reset_last = settings_.linear_before_reset;
    if (reset_last) to_candidate_.apply(count_, step, nullptr, gates_ + 2 * size_, c_.pool());
    for (int64_t row = 0; row < count_; ++row) {
      T* update = gates_ + row * width_ + step.first;
      T* reset = update + size_;
      T* candidate = reset + size_;
      for (T* gate : {update, reset}) activate(0, gate, gate, units);
      if (reset_last) {
        const T* from_input = step.projected + (candidate - gates_);
        for (int64_t i = 0; i < units; ++i) candidate[i] = from_input[i] + reset[i] * candidate[i];
      } else {
        std::transform(reset, reset + units, step.hidden + row * size_, reset_hidden_ + row * size_,
                       std::multiplies<>());
      }
    }
    if (reset_last) return;
    to_candidate_.apply(count_, reset_hidden_, step.projected + 2 * size_, gates_ + 2 * size_, step.backwards,
                        c_.pool());
  }

  void update_gru(T* gates, const T* before, T* hidden, int64_t units) const {
    const T* update = gates;
    T* candidate = gates + 2 * size_;
    activate(1, candidate, candidate, units);
    for (int64_t i = 0; i < units; ++i) hidden[i] = (1 - update[i]) * candidate[i] + update[i] * before[i];
  }

  void update_lstm(T* gates, T* cell, T* hidden, int64_t first_unit, int64_t units) const {
    T* input = gates;
    T* output = gates + size_;
    T* forget = gates + 2 * size_;
    T* candidate = gates + 3 * size_;
    const auto open = [&](T* gate) {
      if (peepholes_) {
        for (int64_t i = 0; i < units; ++i) gate[i] += peepholes_[gate - gates + first_unit + i] * cell[i];
      }
      activate(0, gate, gate, units);
    };
    open(input);
    if (settings_.couple_gates) {
      for (int64_t i = 0; i < units; ++i) forget[i] = 1 - input[i];
    } else {
      open(forget);
    }
    activate(1, candidate, candidate, units);
    for (int64_t i = 0; i < units; ++i) cell[i] = forget[i] * cell[i] + input[i] * candidate[i];
    if (const T limit = settings_.cell_clip; limit > 0) {
      for (int64_t i = 0; i < units; ++i) cell[i] = std::clamp(cell[i], -limit, limit);
    }
    open(output);
    functions_[2].apply(cell, hidden, units);
    for (int64_t i = 0; i < units; ++i) hidden[i] *= output[i];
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
  const int32_t* lengths_ = c_.template optional_data<int32_t>(kLengths);
  const T* peepholes_ = input_if_present(kPeepholes, direction_ * 3 * size_);
  const GateFunction* functions_ = &settings_.functions[direction_ * settings_.functions_per_direction()];
  T* y_ = c_.output(kY).template data<T>();

  const bool is_gru_ = settings_.cell == Recurrent::Cell::gru;
  const Projection<T> from_input_ = projection(kInputWeights, 0, settings_.gates());
  const Projection<T> from_state_ = projection(kStateWeights, 0, is_gru_ ? 2 : settings_.gates());
  const Projection<T> to_candidate_ = is_gru_ ? projection(kStateWeights, 2, 1) : Projection<T>();

  T* gates_ = nullptr;
  T* reset_hidden_ = nullptr;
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
  const int64_t sweeps = settings.directions() * groups;
  dispatch_float(c.input(kX).dtype(), [&]<class T>() {
    c.pool().for_each(sweeps, [&](int64_t task, Scratch& scratch) {
      const int64_t first = batch * (task % groups) / groups;
      const int64_t end = batch * (task % groups + 1) / groups;
      Sweep<T>(settings, c, task / groups, first, end - first).run(sweeps == 1 ? c.pool().threads() : 1, scratch);
    });
  });
}

}  // namespace tinfer
