#pragma once

#include "tinfer/op/attributes.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// Inputs: data, pads (all those before, then all those after) and, optionally, the constant and the axes.
/// Negative pads crop, and do so first.
class Pad final : public Op {
 public:
  enum class Mode : uint8_t { constant, reflect, edge, wrap, symmetric };

  explicit Pad(Mode mode) : mode_(mode) {}
  explicit Pad(const Attributes& attributes)
      : Pad(attributes.choice<Mode>("mode", {"constant", "reflect", "edge", "wrap"})) {}

  std::string_view name() const override { return "Pad"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;
  bool moves(int input) const override { return input == 0 || input == 2; }

  Mode mode() const { return mode_; }

 private:
  Mode mode_;
};

}  // namespace tinfer
