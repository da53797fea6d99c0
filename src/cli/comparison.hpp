// How far an output is from the one expected.
#pragma once

#include <limits>
#include <string>

#include "tinfer/value.hpp"

namespace tinfer::cli {

struct Comparison {
  bool passed = false;
  std::string summary;
  /// The norm of the error over that of the expected value; infinite for any difference but in floating-point values.
  double relative_error = passed ? 0 : std::numeric_limits<double>::infinity();
};

/// Floating-point elements pass within `atol + rtol * |expected|`, and a NaN matches a NaN. Others must be equal.
Comparison compare(const Value& actual, const Value& expected, double rtol, double atol);

/// Floating-point tensors pass if the norm of the error is within `tolerance` times that of the expected one.
Comparison compare_norms(const Value& actual, const Value& expected, double tolerance);

}  // namespace tinfer::cli
