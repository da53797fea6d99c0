#include "cli/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cli/elements.hpp"

namespace tinfer::cli {
namespace {

/// The elements that differ.
struct Mismatches {
  void add(int64_t index) {
    if (count++ == 0) first = index;
  }

  int64_t count = 0;
  int64_t first = 0;
};

Mismatches find_unequal(const Tensor& actual, const Tensor& expected) {
  const size_t width = size_of(actual.dtype());
  Mismatches mismatches;
  for (int64_t i = 0; i < actual.size(); ++i) {
    const bool equal = actual.dtype() == DType::string
                           ? actual.data<std::string>()[i] == expected.data<std::string>()[i]
                           : std::memcmp(actual.raw() + i * width, expected.raw() + i * width, width) == 0;
    if (!equal) mismatches.add(i);
  }
  return mismatches;
}

std::string describe(const Mismatches& mismatches, const Tensor& actual, const Tensor& expected) {
  return fmt::format("{} of {} elements differ; at {} expected {}, got {}", mismatches.count, actual.size(),
                     to_string(coordinates(mismatches.first, actual.shape())),
                     element_text(expected, mismatches.first, 9), element_text(actual, mismatches.first, 9));
}

Comparison compare_floats(const Tensor& actual, const Tensor& expected, double rtol, double atol) {
  const auto got = as_reals(actual).to_vector<double>();
  const auto wanted = as_reals(expected).to_vector<double>();
  Mismatches mismatches;
  double largest = 0, error_squares = 0, wanted_squares = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isfinite(wanted[i])) wanted_squares += wanted[i] * wanted[i];
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    const bool finite = std::isfinite(got[i]) && std::isfinite(wanted[i]);
    const double error = finite ? std::abs(got[i] - wanted[i]) : INFINITY;
    if (!finite || error > atol + rtol * std::abs(wanted[i])) mismatches.add(i);
    largest = std::max(largest, error);
    error_squares += error * error;
  }
  const double relative = largest > 0 ? std::sqrt(error_squares / wanted_squares) : 0;
  const auto errors = fmt::format("largest error {:.2g}, relative norm {:.2g}", largest, relative);
  if (mismatches.count == 0) return {.passed = true, .summary = errors, .relative_error = relative};
  return {.summary = describe(mismatches, as_reals(actual), as_reals(expected)) + "; " + errors,
          .relative_error = relative};
}

Comparison compare_tensors(const Tensor& actual, const Tensor& expected, double rtol, double atol) {
  if (is_floating(actual.dtype())) return compare_floats(actual, expected, rtol, atol);
  const Mismatches mismatches = find_unequal(actual, expected);
  if (mismatches.count == 0) return {.passed = true, .summary = "equal"};
  return {.summary = describe(mismatches, actual, expected)};
}

}  // namespace

Comparison compare(const Value& actual, const Value& expected, double rtol, double atol) {
  // A value's text holds its kind, and its dtype and shape or its length.
  if (to_string(actual) != to_string(expected)) {
    return {.summary = fmt::format("expected {}, got {}", to_string(expected), to_string(actual))};
  }
  if (actual.is_tensor()) return compare_tensors(actual.tensor(), expected.tensor(), rtol, atol);

  const auto actual_parts = parts_of(actual);
  const auto expected_parts = parts_of(expected);
  Comparison worst{.passed = true, .summary = "all parts match"};
  for (size_t i = 0; i < actual_parts.size(); ++i) {
    const Comparison part = compare(actual_parts[i].value, expected_parts[i].value, rtol, atol);
    if (part.passed || (!worst.passed && part.relative_error <= worst.relative_error)) continue;
    worst = {.summary = actual_parts[i].name + ": " + part.summary, .relative_error = part.relative_error};
  }
  return worst;
}

Comparison compare_norms(const Value& actual, const Value& expected, double tolerance) {
  Comparison exact = compare(actual, expected, 0, 0);
  if (exact.passed || !(exact.relative_error <= tolerance)) return exact;
  return {.passed = true,
          .summary = fmt::format("relative norm {:.2g}", exact.relative_error),
          .relative_error = exact.relative_error};
}

}  // namespace tinfer::cli
