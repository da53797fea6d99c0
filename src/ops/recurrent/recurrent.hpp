#pragma once

#include "ops/recurrent/gate_function.hpp"
#include "ops/registry.hpp"

namespace tinfer {

/// RNN, GRU and LSTM.
class Recurrent final : public WideningOp {
 public:
  enum Input : uint8_t { kX, kInputWeights, kStateWeights, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };
  enum Output : uint8_t { kY, kFinalHidden, kFinalCell };
  enum class Cell : uint8_t { rnn, gru, lstm };
  enum class Direction : uint8_t { forward, reverse, bidirectional };

  struct Settings {
    Cell cell;
    Direction direction;
    std::optional<int64_t> hidden_size;
    bool batch_first;
    std::optional<float> clip;
    float cell_clip = 0;       ///< If positive, the bound on the size of an LSTM's cell state.
    bool couple_gates;         ///< Whether an LSTM forgets just as much as it takes in.
    bool linear_before_reset;  ///< Whether a GRU resets its state after projecting it.
    std::vector<GateFunction> functions;
    /// The number of input features, if the weights come from PackGates. The state weights of a GRU are then split
    /// between its two gates and its candidate.
    std::optional<int64_t> packed_input_size;
    bool bf16 = false;  ///< As given to PackGates.

    int64_t directions() const { return direction == Direction::bidirectional ? 2 : 1; }
    int64_t gates() const { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }
    int64_t functions_per_direction() const { return cell == Cell::lstm ? 3 : cell == Cell::gru ? 2 : 1; }
  };

  explicit Recurrent(Settings settings) : settings_(std::move(settings)) {}
  Recurrent(Cell cell, const Attributes& attributes);

  const Settings& settings() const { return settings_; }

  /// The same operator on packed weights and vector kernels.
  OpPtr packed(int64_t input_size, int64_t hidden_size) const;

  std::string_view name() const override;
  std::string details() const override;
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override;

 private:
  void compute(Context& c) const override;

  Settings settings_;
};

}  // namespace tinfer
