// Results for people to read, on stdout.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <utility>
#include <vector>

namespace tinfer::cli {

/// The values are ANSI's.
enum class Style : uint8_t { plain = 0, bold = 1, faint = 2, red = 31, green = 32, yellow = 33, cyan = 36 };

/// Text that is safe to print, wherever it came from, and how to show it.
struct Text {
  Text(std::string_view content, Style style = Style::plain);
  Text(const std::string& content) : Text(std::string_view(content)) {}
  Text(const char* content) : Text(std::string_view(content)) {}

  std::string content;
  Style style;
};

/// Whether `stream` is a terminal whose user has not declined colours.
bool takes_colour(FILE* stream);

/// Prints the pieces and a line break.
void print_line(const std::vector<Text>& pieces = {});

/// `utf8`, if it fits in `width` characters; else its first `head` at most, an ellipsis and as much of its end as fits.
std::string shortened(std::string_view utf8, size_t width, size_t head);

/// Rows of cells, printed in aligned columns.
class Table {
 public:
  /// `alignment` has a '<' or a '>' for each column. To fit a terminal, a '~' column may lose its end, and then a '^'
  /// column its start.
  explicit Table(std::string alignment) : alignment_(std::move(alignment)) {}

  void add_header(const std::vector<std::string>& titles);
  void add(std::vector<Text> cells) { rows_.push_back(std::move(cells)); }
  void print() const;

 private:
  std::vector<size_t> column_widths(size_t screen) const;

  std::string alignment_;
  std::vector<std::vector<Text>> rows_;
};

}  // namespace tinfer::cli
