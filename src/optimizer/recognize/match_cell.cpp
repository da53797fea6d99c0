#include "optimizer/recognize/match_cell.hpp"

#include <algorithm>

#include "ops/linear/matmul.hpp"
#include "ops/shape/concat.hpp"
#include "optimizer/match.hpp"

namespace tinfer {
namespace {

using kernels::BinaryFunction;

/// A sum, taken apart.
struct GateSum {
  static constexpr int kMaxSteps = 32;

  struct Product {
    ValueId operand;
    GateColumns weights;
  };
  std::vector<Product> products;
  std::vector<GateColumns> biases;
  std::vector<ValueId> others;
  int steps = 0;
};

class CellMatcher {
 public:
  CellMatcher(const Graph& graph, const CountedLoop& loop, int hidden)
      : graph_(graph), loop_(loop), body_(loop.body()), hidden_(hidden), state_(loop.current(hidden)) {}

  std::optional<MatchedCell> match() {
    const Fact& state = body_.fact(state_);
    if (!state.is_tensor() || state.rank() != 2 || !kFloats.contains(state.dtype)) return std::nullopt;
    if (body_.fact(loop_.next(hidden_)).rank() != 2) return std::nullopt;  // A constant of one element may add axes.
    size_ = state.dim(1).constant().value_or(0);
    if (size_ == 0 || !(match_lstm() || match_gru() || match_rnn())) return std::nullopt;
    return cell_;
  }

 private:
  /// Whether `test` passes for the operands of that function, in either order.
  bool either_way(ValueId value, BinaryFunction function, FunctionRef<bool(ValueId, ValueId)> test) const {
    const auto operands = match_binary(body_, value, function);
    if (!operands) return false;
    const ValueId a = skip_views(body_, (*operands)[0]);
    const ValueId b = skip_views(body_, (*operands)[1]);
    return test(a, b) || test(b, a);
  }

  /// The other operand of a product with `factor`, or kNoValue.
  ValueId cofactor(ValueId product, ValueId factor) const {
    ValueId other = kNoValue;
    const auto has_factor = [&](ValueId a, ValueId b) {
      other = b;
      return a == factor;
    };
    return either_way(product, BinaryFunction::mul, has_factor) ? other : kNoValue;
  }

  /// Empty unless `value` comes from a function that the operators have.
  std::string function_of(ValueId value) const {
    const Node* node = body_.producer(value);
    const std::string_view name = node != nullptr ? node->op->name() : "";
    return std::string(name == "Sigmoid" || name == "Tanh" || name == "Relu" ? name : "");
  }

  ValueId argument_of(ValueId value) const { return skip_views(body_, body_.producer(value)->input(0)); }

  /// Where a part of a matrix begins among its columns.
  std::optional<GateColumns> as_columns(ValueId part) const {
    if (const auto slice = match_axis_slice(body_, part, 1)) {
      const int64_t first = slice->start.constant().value_or(-1);
      return first >= 0 && slice->step == 1 ? std::optional(GateColumns{slice->whole, first}) : std::nullopt;
    }
    const Node* node = body_.producer(part);
    if (node == nullptr || node->as<Split>() == nullptr || node->as<Split>()->axis() % 2 == 0) return std::nullopt;
    Dim first = 0;
    for (size_t index = 0; node->outputs[index] != part; ++index)
      first = first + body_.fact(node->outputs[index]).dim(1);
    return first.is_constant() ? std::optional(GateColumns{node->input(0), *first.constant()}) : std::nullopt;
  }

  /// Adds the columns of `value` from `first` on.
  bool add_terms(ValueId value, int64_t first, GateSum& sum) const {
    value = skip_views(body_, value);
    const Fact& fact = body_.fact(value);
    if (++sum.steps > GateSum::kMaxSteps || fact.dim(-1).constant().value_or(0) - size_ < first) return false;
    if (loop_.outside(value) != kNoValue) {
      sum.biases.push_back({loop_.outside(value), first});
      return fact.rank() == 1 || (fact.rank() == 2 && fact.dim(0).is(1));
    }
    if (fact.rank() != 2) return false;
    if (const auto terms = match_binary(body_, value, BinaryFunction::add)) {
      return add_terms((*terms)[0], first, sum) && add_terms((*terms)[1], first, sum);
    }
    if (const auto part = as_columns(value)) return add_terms(part->whole, first + part->first, sum);
    const Node* node = body_.producer(value);
    const auto* const product = node != nullptr ? node->as<MatMul>() : nullptr;
    if (product == nullptr) {
      sum.others.push_back(value);
      return fact.dim(-1).is(size_);
    }
    const ValueId weights = loop_.outside(node->input(1));
    sum.products.push_back({skip_views(body_, node->input(0)), {weights, first}});
    return graph_.fact(weights).rank() == 2 && !product->settings().transpose_a && !product->settings().transpose_b;
  }

  std::optional<GateSum> terms_of(ValueId value) const {
    GateSum sum;
    return body_.fact(value).dim(-1).is(size_) && add_terms(value, 0, sum) ? std::optional(sum) : std::nullopt;
  }

  /// Whether `operand` is a step of the one sequence that the cell reads.
  bool is_input(ValueId operand) {
    const ValueId x = loop_.scanned(operand);
    const Fact& step = body_.fact(operand);
    const Fact& whole = graph_.fact(x);
    const Dim batch = body_.fact(state_).dim(0);
    if (whole.rank() != 3 || step.rank() != 2 || (cell_.x != kNoValue && cell_.x != x)) return false;
    if (decide_equal(step.dim(0), batch) != true || decide_equal(whole.dim(1), batch) != true) return false;
    cell_.x = x;
    return true;
  }

  /// Adds the gate `function(x W + state U + biases)`, where `is_state` knows the operand of U.
  bool add_gate(ValueId value, const std::string& function, FunctionRef<bool(ValueId)> is_state) {
    if (function.empty() || function_of(value) != function) return false;
    std::optional<GateSum> sum = terms_of(argument_of(value));
    if (!sum || sum->products.size() != 2 || !sum->others.empty()) return false;
    if (!is_input(sum->products[0].operand)) std::swap(sum->products[0], sum->products[1]);
    if (!is_input(sum->products[0].operand) || !is_state(sum->products[1].operand)) return false;
    // A loop of no trips takes steps of any width, which the operator would refuse.
    const Dim depth = graph_.fact(sum->products[0].weights.whole).dim(0);
    if (decide_equal(graph_.fact(cell_.x).dim(2), depth) != true && decide_at_most(1, loop_.trips()) != true)
      return false;
    cell_.gates.push_back({sum->products[0].weights, sum->products[1].weights, sum->biases});
    return true;
  }

  bool add_gate(ValueId value, const std::string& function) {
    return add_gate(value, function, [&](ValueId operand) { return operand == state_; });
  }

  // h = f(x W + h U + b)
  bool match_rnn() {
    cell_ = {.op = "RNN", .functions = {function_of(loop_.next(hidden_))}, .states = {hidden_}};
    return add_gate(loop_.next(hidden_), cell_.functions[0]);
  }

  // c = forget * c + input * candidate;  h = output * f(c)
  bool match_lstm() {
    return either_way(loop_.next(hidden_), BinaryFunction::mul, [&](ValueId output, ValueId squashed) {
      if (function_of(squashed).empty()) return false;
      int memory = 0;
      while (memory < loop_.carried_count() && loop_.next(memory) != argument_of(squashed)) ++memory;
      if (memory == loop_.carried_count() || body_.fact(loop_.current(memory)).shape != body_.fact(state_).shape)
        return false;
      return either_way(loop_.next(memory), BinaryFunction::add, [&](ValueId kept, ValueId added) {
        return either_way(added, BinaryFunction::mul, [&](ValueId input, ValueId candidate) {
          const Strings functions = {function_of(output), function_of(candidate), function_of(squashed)};
          cell_ = {.op = "LSTM", .functions = functions, .states = {hidden_, memory}};
          return add_gate(input, functions[0]) && add_gate(output, functions[0]) &&
                 add_gate(cofactor(kept, loop_.current(memory)), functions[0]) && add_gate(candidate, functions[1]);
        });
      });
    });
  }

  // h = update * h + (1 - update) * candidate
  bool match_gru() {
    return either_way(loop_.next(hidden_), BinaryFunction::add, [&](ValueId kept, ValueId added) {
      const ValueId update = cofactor(kept, state_);
      return either_way(added, BinaryFunction::mul, [&](ValueId rest, ValueId candidate) {
        const auto terms = match_binary(body_, rest, BinaryFunction::sub);
        if (!terms || body_.fact((*terms)[0]).scalar() != 1 || skip_views(body_, (*terms)[1]) != update) return false;
        cell_ = {.op = "GRU", .functions = {function_of(update), function_of(candidate)}, .states = {hidden_}};
        return add_gate(update, cell_.functions[0]) && (add_reset_before(candidate) || add_reset_after(candidate));
      });
    });
  }

  // candidate = g(x W + (reset * h) U + b)
  bool add_reset_before(ValueId candidate) {
    return add_gate(candidate, cell_.functions[1],
                    [&](ValueId operand) { return add_gate(cofactor(operand, state_), cell_.functions[0]); });
  }

  // candidate = g(x W + b + reset * (h U + b'))
  bool add_reset_after(ValueId candidate) {
    const std::optional<GateSum> outer = cell_.functions[1].empty() ? std::nullopt : terms_of(argument_of(candidate));
    if (!outer || outer->products.size() != 1 || outer->others.size() != 1) return false;
    cell_.linear_before_reset = true;
    return is_input(outer->products[0].operand) &&
           either_way(outer->others[0], BinaryFunction::mul, [&](ValueId reset, ValueId projected) {
             const std::optional<GateSum> inner = terms_of(projected);
             if (!inner || inner->products.size() != 1 || !inner->others.empty()) return false;
             if (inner->products[0].operand != state_ || !add_gate(reset, cell_.functions[0])) return false;
             cell_.gates.push_back(
                 {outer->products[0].weights, inner->products[0].weights, outer->biases, inner->biases});
             return true;
           });
  }

  const Graph& graph_;
  const CountedLoop& loop_;
  const Graph& body_;
  int hidden_;
  ValueId state_;
  int64_t size_ = 0;
  MatchedCell cell_;
};

}  // namespace

std::optional<MatchedCell> match_cell(const Graph& graph, const CountedLoop& loop, int hidden) {
  return CellMatcher(graph, loop, hidden).match();
}

}  // namespace tinfer
