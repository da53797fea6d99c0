// Python objects as tinfer's values, and back. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>
#include <vector>

#include "tinfer/error.hpp"
#include "tinfer/model.hpp"

namespace tinfer::python {

namespace nb = nanobind;

/// Loads NumPy's C interface. It must come before any conversion.
void import_numpy();

/// Bytes that are not UTF-8 become surrogates, which `to_bytes` turns back.
nb::str to_str(std::string_view text);
std::string to_bytes(nb::handle text);

template <class T>
T to_number(nb::handle object, const std::string& expected = "a size or a number") {
  if (T value = 0; nb::try_cast(object, value)) return value;
  throw Error(ErrorCode::usage, "expected " + expected + ", got " + to_bytes(nb::repr(object)));
}

template <class T>
T to_integer(nb::handle object) {
  return to_number<T>(object, "a count");
}

/// As Python's `bool`. Given an attribute rather than a handle, `nb::bool_` does not convert it.
inline bool is_true(nb::handle object) { return static_cast<bool>(nb::bool_(object)); }

/// An array keeps its own dtype, and lists and Python scalars take that of `info`. The result may borrow the memory of
/// objects, which are added to `lenders`.
Value to_value(nb::handle object, const ValueInfo& info, std::vector<nb::object>& lenders);

/// An array takes over the memory of a tensor, which nothing else may write to or read afterwards.
nb::object to_object(const Value& value);

}  // namespace tinfer::python
