// A node of a model file, of any format, on its way to tinfer's operators.
#pragma once

#include <string>

#include "core/error.hpp"
#include "loaders/builder.hpp"

namespace tinfer {

/// Its names are resolved and its attributes decoded, but its operator and their meaning are still the format's.
struct ForeignNode {
  std::string op;
  ValueIds inputs;
  int output_count = 1;
  Attributes attributes;

  /// Throws if the input is absent.
  ValueId input(size_t index) const {
    require(has_input(index), "input {} is missing", index);
    return inputs[index];
  }
  bool has_input(size_t index) const { return index < inputs.size() && inputs[index] != kNoValue; }
  ValueId optional_input(size_t index) const { return index < inputs.size() ? inputs[index] : kNoValue; }

  /// Throws if there are more.
  void expect_inputs(size_t most) const {
    require(inputs.size() <= most, "expected at most {} inputs, got {}", most, inputs.size());
  }

  void set_input(size_t index, ValueId value) {
    if (inputs.size() <= index) inputs.resize(index + 1, kNoValue);
    inputs[index] = value;
  }
};

}  // namespace tinfer
