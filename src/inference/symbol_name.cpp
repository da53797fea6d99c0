#include "inference/symbol_name.hpp"

namespace tinfer {
namespace {

// Python's keywords, and the functions that expressions call.
constexpr std::string_view kReservedWords =
    " False None True and as assert async await break class continue def del elif else except finally for from global"
    " if import in is lambda max min nonlocal not or pass raise return try while with yield __debug__ ";

bool is_ascii_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_ascii_letter(char letter) { return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'); }

}  // namespace

std::string to_symbol_name(std::string_view text) {
  std::string name = text.empty() || is_ascii_digit(text.front()) ? "_" : "";
  for (const char letter : text) {
    if (is_ascii_letter(letter) || is_ascii_digit(letter) || letter == '_') {
      name += letter;
      continue;
    }
    if (!name.ends_with('_')) name += '_';
    if (letter == '+') name += "plus_";
    if (letter == '*') name += "times_";
  }
  return kReservedWords.find(" " + name + " ") == std::string_view::npos ? name : name + "_";
}

}  // namespace tinfer
