#pragma once

#include "tinfer/op/op.hpp"

namespace tinfer {

/// Inputs: data, starts, ends and, optionally, axes and steps. Positions past either end of an axis are clamped.
class Slice final : public Op {
 public:
  std::string_view name() const override { return "Slice"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;
  bool moves(int input) const override { return input == 0; }
};

}  // namespace tinfer
