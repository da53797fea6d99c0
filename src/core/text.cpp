#include "core/text.hpp"

#include <array>
#include <bit>
#include <cstdint>

#include "core/error.hpp"

namespace tinfer {
namespace {

int utf8_length(char32_t code) { return code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4; }

// The second control block, the line separators and the marks that reorder the text around them.
bool is_unicode_control(char32_t code) {
  return (code >= 0x80 && code <= 0x9F) || code == 0x061C || code == 0x200E || code == 0x200F ||
         (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

std::string escape_byte(char byte) {
  if (byte == '\n') return "\\n";
  if (byte == '\r') return "\\r";
  if (byte == '\t') return "\\t";
  return format("\\x{:02x}", static_cast<uint8_t>(byte));
}

}  // namespace

std::optional<char32_t> take_utf8(std::string_view& text) {
  if (text.empty()) return std::nullopt;
  const int ones = std::countl_one(static_cast<uint8_t>(text[0]));
  const int length = ones == 0 ? 1 : ones;
  if (ones == 1 || ones > 4 || text.size() < length) return std::nullopt;
  char32_t code = text[0] & (0x7F >> ones);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return std::nullopt;
    code = code << 6 | (byte & 0x3F);
  }
  if (!is_code_point(code) || utf8_length(code) != length) return std::nullopt;
  text.remove_prefix(length);
  return code;
}

void append_utf8(std::string& text, char32_t code) {
  static constexpr std::array<uint8_t, 4> kLeadBits{0x00, 0xC0, 0xE0, 0xF0};
  int following = utf8_length(code) - 1;
  text += static_cast<char>(kLeadBits[following] | code >> (6 * following));
  while (following-- > 0) text += static_cast<char>(0x80 | (code >> (6 * following) & 0x3F));
}

std::string ascii_lower_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return text;
}

std::string printable(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const char first = text.front();
    const std::optional<char32_t> code = take_utf8(text);
    if (!code) text.remove_prefix(1);
    if (!code || *code < 0x20 || *code == 0x7F) {
      result += escape_byte(first);
    } else if (is_unicode_control(*code)) {
      result += format("\\u{:04x}", static_cast<uint32_t>(*code));
    } else {
      append_utf8(result, *code);
    }
  }
  return result;
}

std::string printable_message(std::string_view message) {
  std::string text;
  for (size_t end = message.find("\n  "); end != std::string_view::npos; end = message.find("\n  ")) {
    text += printable(message.substr(0, end)) + "\n";
    message.remove_prefix(end + 1);
  }
  return text + printable(message);
}

}  // namespace tinfer
