// UTF-8, the encoding of every name and string tensor.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tinfer/text.hpp"

namespace tinfer {

/// Whether UTF-8 can encode `code`: it is neither a surrogate nor past the end of Unicode.
constexpr bool is_code_point(char32_t code) { return code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF); }

/// Takes the first character off `text`. If `text` does not start with valid UTF-8, it is left as it is.
std::optional<char32_t> take_utf8(std::string_view& text);

void append_utf8(std::string& text, char32_t code);

/// The same in every locale.
std::string ascii_lower_case(std::string text);

}  // namespace tinfer
