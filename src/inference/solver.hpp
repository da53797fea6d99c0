// The symbols of one graph, and what has been learnt about them.
#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "tinfer/op/fact.hpp"

namespace tinfer {

enum class Relation : uint8_t { equal, at_most, broadcasts_to };

/// A relation between two sizes.
struct Condition {
  Relation relation = Relation::equal;
  Dim left;
  Dim right;

  /// Its truth, if that is the same for all values of the symbols.
  std::optional<bool> decide() const;
  bool holds(std::span<const int64_t> symbol_values) const;
};

/// A Python expression, such as "S <= 512".
std::string to_string(const Condition& condition);

/// A condition on the input symbols, to be checked once their values are known.
struct Requirement {
  Condition condition;
  std::string origin;  ///< The node that asked for it.
  /// An assumption is not needed for the model to run, only for the inferred shapes to be right.
  bool assumed = false;
};

class Solver {
 public:
  enum class Verdict : uint8_t {
    holds,     ///< It is proved, or implied by the requirements.
    deferred,  ///< It depends on data, so only a run can tell.
    fails,
  };

  /// Symbols with ids below `first_id` belong to an enclosing graph. Nothing is concluded about those.
  explicit Solver(int first_id = 0) : first_id_(first_id) {}

  /// A new symbol whose value is a size of one of the graph's inputs.
  Dim input_symbol(const std::string& name) { return add_symbol(name, true); }
  /// A new symbol for a size that depends on data.
  Dim data_symbol(const std::string& name) { return add_symbol(name, false); }

  /// One past the highest id in use.
  int end_id() const { return first_id_ + static_cast<int>(symbols_.size()); }

  /// Whether the shapes of the graph's inputs fix the value of `dim`.
  bool is_plannable(const Dim& dim) const;
  bool is_plannable(const Dims& dims) const;

  /// Takes `condition` as true, and merges, fixes or bounds symbols where it says enough.
  Verdict impose(Condition condition, FunctionRef<std::string()> origin, bool assumed = false);

  /// Applies all that has been learnt about symbols.
  Dim resolve(const Dim& dim);
  /// Returns whether the fact now reads differently.
  bool resolve(Fact& fact);

  /// Grows whenever `resolve` may give a new answer.
  int revision() const { return revision_; }

  /// Stops symbols from changing, so that facts stay in their final form while the graph is rewritten.
  void freeze() { frozen_ = true; }

  const std::vector<Requirement>& requirements() const { return requirements_; }

 private:
  struct Entry {
    Dim meaning;  // The symbol itself with its tightest range, or the expression that it was found to equal.
    bool is_input = false;
    bool bound = false;
    int revision = 0;
  };

  Dim add_symbol(const std::string& name, bool is_input);
  Entry* find(const Symbol& symbol);
  bool eliminate_symbol(const Dim& zero);
  std::vector<Condition> tighten_symbol(const Condition& condition);

  int first_id_;
  int revision_ = 0;
  bool frozen_ = false;
  std::vector<Entry> symbols_;
  std::unordered_set<std::string> names_;
  std::vector<Requirement> requirements_;
  std::unordered_set<std::string> recorded_;
};

}  // namespace tinfer
