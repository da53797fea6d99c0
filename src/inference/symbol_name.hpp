// Names for symbols, such that an expression over them is valid Python.
#pragma once

#include <string>
#include <string_view>

namespace tinfer {

/// An ASCII identifier that resembles `text`, and is neither a keyword nor `min` or `max`: "past + 1" gives
/// `past_plus_1`. Text that is such an identifier stays as it is.
std::string to_symbol_name(std::string_view text);

}  // namespace tinfer
