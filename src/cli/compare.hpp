// How far an output is from the one expected.
#pragma once

#include <string>

#include "tinfer/value.hpp"

namespace tinfer::cli {

struct Comparison {
  bool passed = false;
  std::string summary;
};

/// Floating-point elements pass within `atol + rtol * |expected|`, and a NaN matches a NaN. Others must be equal.
Comparison compare(const Value& actual, const Value& expected, double rtol, double atol);

}  // namespace tinfer::cli
