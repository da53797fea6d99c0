#include "cli/terminal.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "tinfer/text.hpp"

namespace tinfer::cli {
namespace {

// A longer cell overflows its column, so that one long name does not push every row off the screen.
constexpr size_t kMaxColumnWidth = 64;

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

size_t count_characters(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

Text::Text(std::string_view content, Style style) : content(printable(content)), style(style) {}

bool takes_colour(FILE* stream) {
  return isatty(fileno(stream)) && environment("NO_COLOR").empty() && environment("TERM") != "dumb";
}

void print_line(const std::vector<Text>& pieces) {
  static const bool colour = takes_colour(stdout);
  std::string line;
  for (const auto& [content, style] : pieces) {
    line += colour && style != Style::plain ? fmt::format("\x1b[{}m{}\x1b[0m", int(style), content) : content;
  }
  line.erase(line.find_last_not_of(' ') + 1);
  std::puts(line.c_str());
}

void Table::add_header(const std::vector<std::string>& titles) {
  auto& row = rows_.emplace_back();
  for (const auto& title : titles) row.emplace_back(title, Style::bold);
}

void Table::print() const {
  std::vector<size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::clamp(count_characters(row[column].content), widths[column], kMaxColumnWidth);
    }
  }
  for (const auto& row : rows_) {
    std::vector<Text> pieces;
    for (size_t column = 0; column < row.size(); ++column) {
      const size_t length = count_characters(row[column].content);
      const Text padding = std::string(std::max(widths[column], length) - length, ' ');
      const bool left = alignment_[column] == '<';
      pieces.insert(pieces.end(), {left ? row[column] : padding, left ? padding : row[column], "  "});
    }
    print_line(pieces);
  }
}

}  // namespace tinfer::cli
