// What a graph asks of its inputs, in the form that a person would write.
#pragma once

#include <map>
#include <vector>

#include "inference/solver.hpp"

namespace tinfer {

/// Few and plain conditions that together say the same as the solver's requirements, its assumptions aside.
std::vector<Requirement> plain_requirements(Solver solver);

/// The symbols that must be multiples of an integer.
class Multiples {
 public:
  Multiples() = default;
  explicit Multiples(const std::vector<Requirement>& plain);

  bool empty() const { return factors_.empty(); }

  bool hold(std::span<const int64_t> symbol_values) const;

  /// The same size wherever the requirements hold. With `H % 32 == 0`, both `2*(H//32)` and `(H+15)//16` are `H//16`.
  Dim simplify(const Dim& dim) const;

 private:
  std::map<int, int64_t> factors_;  // By the symbol's id.
};

}  // namespace tinfer
