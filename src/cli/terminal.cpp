#include "cli/terminal.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <ranges>

#include "tinfer/text.hpp"

namespace tinfer::cli {
namespace {

// A longer cell overflows its column, so that one long name does not push every row off the screen.
constexpr size_t kMaxColumnWidth = 96;
constexpr size_t kMinShortenedWidth = 16;

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

size_t count_characters(std::string_view utf8) { return std::ranges::count_if(utf8, starts_character); }

/// Zero unless stdout is a terminal.
size_t screen_width() {
  winsize size{};
  return ioctl(fileno(stdout), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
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
    line += colour && style != Style::plain && !content.empty() ? fmt::format("\x1b[{}m{}\x1b[0m", int(style), content)
                                                                : content;
  }
  line.erase(line.find_last_not_of(' ') + 1);
  std::puts(line.c_str());
}

std::string shortened(std::string_view utf8, size_t width, size_t head) {
  const size_t length = count_characters(utf8);
  if (length <= width) return std::string(utf8);
  head = std::min(head, width - 1);
  const size_t tail = width - head - 1;
  std::string result;
  size_t seen = 0;
  for (const char byte : utf8) {
    if (starts_character(byte) && ++seen == head + 1) result += "…";
    if (seen <= head || seen > length - tail) result += byte;
  }
  return result;
}

void Table::add_header(const std::vector<std::string>& titles) {
  auto& row = rows_.emplace_back();
  for (const auto& title : titles) row.emplace_back(title, Style::bold);
}

std::vector<size_t> Table::column_widths(size_t screen) const {
  std::vector<size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::clamp(count_characters(row[column].content), widths[column], kMaxColumnWidth);
    }
  }
  while (screen > 0 && std::accumulate(widths.begin(), widths.end(), 2 * (widths.size() - 1)) > screen) {
    const auto excess = [&](size_t column) -> size_t {
      if (widths[column] <= kMinShortenedWidth) return 0;
      return alignment_[column] == '^' ? widths[column] / 2 : alignment_[column] == '~' ? widths[column] : 0;
    };
    const size_t widest = std::ranges::max(std::views::iota(size_t{0}, widths.size()), {}, excess);
    if (excess(widest) == 0) break;
    --widths[widest];
  }
  return widths;
}

void Table::print() const {
  const size_t screen = screen_width();
  const std::vector<size_t> widths = column_widths(screen);
  for (const auto& row : rows_) {
    std::vector<Text> pieces;
    for (size_t column = 0; column < row.size(); ++column) {
      Text cell = row[column];
      if (screen > 0 && (alignment_[column] == '~' || alignment_[column] == '^')) {
        cell.content = shortened(cell.content, widths[column], alignment_[column] == '^' ? 0 : widths[column]);
      }
      const size_t length = count_characters(cell.content);
      const Text padding = std::string(std::max(widths[column], length) - length, ' ');
      const bool left = alignment_[column] != '>';
      pieces.insert(pieces.end(), {left ? cell : padding, left ? padding : cell, "  "});
    }
    print_line(pieces);
  }
}

}  // namespace tinfer::cli
