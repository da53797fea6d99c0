#include "core/text.hpp"

#include <doctest/doctest.h>

#include <utility>

namespace tinfer {
namespace {

TEST_CASE("printable escapes what a terminal would act on, and nothing else") {
  const std::pair<std::string, std::string> cases[] = {
      {"/layer1/conv \\ é 猫 🙂", "/layer1/conv \\ é 猫 🙂"},
      {"a\nb\r\t", "a\\nb\\r\\t"},
      {std::string("\x1b[2J\x7f\0", 6), "\\x1b[2J\\x7f\\x00"},
      {"\xC2\x9B", "\\u009b"},
      {{'\xE2', '\x80', '\xAE'}, "\\u202e"},
      {"\xFF\x80", "\\xff\\x80"},
      {"\xE7\x8C", "\\xe7\\x8c"},                    // Cut short.
      {"\xC0\xAF", "\\xc0\\xaf"},                    // Longer than it need be.
      {"\xED\xA0\x80", "\\xed\\xa0\\x80"},           // A surrogate.
      {"\xF4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"},  // Past the end of Unicode.
  };
  for (const auto& [text, expected] : cases) {
    CHECK(printable(text) == expected);
    CHECK(printable(expected) == expected);
  }
}

}  // namespace
}  // namespace tinfer
