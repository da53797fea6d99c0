// Finds the arithmetic of an RNN, GRU or LSTM cell in the body of a loop.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "optimizer/recognize/counted_loop.hpp"

namespace tinfer {

/// As many columns as the state has, from `first` on, of a matrix or a bias outside the loop.
struct GateColumns {
  ValueId whole = kNoValue;
  int64_t first = 0;
};

struct CellGate {
  GateColumns input_weights;
  GateColumns state_weights;
  std::vector<GateColumns> input_biases;
  std::vector<GateColumns> state_biases;
};

struct MatchedCell {
  std::string_view op;
  std::vector<CellGate> gates;  ///< In the operator's order.
  Strings functions;
  bool linear_before_reset = false;
  std::vector<int> states;  ///< The carried values that are the hidden state and, for an LSTM, the cell.
  ValueId x = kNoValue;     ///< Outside the loop, with the shape [time, batch, features].
};

/// The cell whose hidden state is that carried value.
std::optional<MatchedCell> match_cell(const Graph& graph, const CountedLoop& loop, int hidden);

}  // namespace tinfer
