// A program's shapes and memory for one set of input shapes.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/program.hpp"

namespace tinfer {

/// Whether `value` has the kind, dtype and rank of `fact`.
bool has_type(const Fact& fact, const Value& value);

/// Making one evaluates the expressions that analysis left; it runs no rule and touches no weight.
struct Plan {
  /// Where the registers lie in the arena.
  struct Layout {
    std::vector<size_t> rooms;    ///< The bytes set aside for a register of each form.
    std::vector<size_t> offsets;  ///< For each register.
    size_t bytes = 0;
  };

  /// Throws if the inputs do not fit the program or break one of its requirements. It shares the layout of the plan
  /// before it if it can, as it mostly can from one token to the next.
  Plan(const Program& program, std::span<const Value> inputs, const Plan* previous = nullptr);

  /// Whether the plan is right for these inputs too.
  bool serves(std::span<const Value> inputs) const;

  /// Whether `value` agrees with `fact` under the plan's symbols.
  bool fits(const Fact& fact, const Value& value) const;

  /// The shape of a tensor of which `fact` holds, if the plan knows it.
  std::optional<Shape> shape_of(const Fact& fact) const;

  /// Throws unless a value computed by a dynamic step is what the steps after it were planned for.
  void verify(const Program& program, ValueId id, const Value& value) const;

  std::vector<Value> signature;  ///< The inputs, without their elements.
  std::vector<int64_t> symbol_values;
  /// False if an assumption of the analysis gives wrong shapes for these inputs. Every step is then dynamic.
  bool has_shapes = true;
  std::vector<Shape> shapes;  ///< For each form.
  std::shared_ptr<const Layout> layout;

 private:
  void read_symbols(const Program& program, std::span<const Value> inputs);
  bool check_requirements(const Program& program) const;
  void lay_out(const Program& program, const Plan* previous);
};

}  // namespace tinfer
