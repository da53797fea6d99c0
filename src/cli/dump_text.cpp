#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "cli/dump.hpp"

namespace tinfer::cli {
namespace {

std::string with_prefix(double count) {
  const char* unit = "kMGTPE";
  for (count /= 1000; count >= 999.5; ++unit) count /= 1000;
  return fmt::format("{:.3g}{}", count, *unit);
}

}  // namespace

std::string count_text(const Dimension& count) {
  if (count.value) return *count.value >= 1000 ? with_prefix(*count.value) : *count.value == 0 ? "" : count.text;
  const auto in_word = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  std::string text;
  for (auto start = count.text.begin(); start != count.text.end();) {
    const auto end = in_word(*start) ? std::find_if_not(start, count.text.end(), in_word) : start + 1;
    const std::string word(start, end);
    const bool is_divisor = text.ends_with('/') || text.ends_with('%');
    text += word.size() > 3 && !is_divisor && std::isdigit(word[0]) != 0 ? with_prefix(std::stod(word)) : word;
    start = end;
  }
  return text;
}

std::string sizes_text(const std::optional<std::vector<Dimension>>& sizes) {
  if (!sizes) return "";
  std::string text;
  for (const Dimension& size : *sizes) text += (text.empty() ? "" : ",") + size.text;
  return "[" + text + "]";
}

std::string type_text(const EdgeInfo& value) {
  const bool has_length = value.kind == Value::Kind::sequence && value.length.text != "?";
  return to_string(value) + (has_length ? ", length " + value.length.text : "");
}

std::string operands_text(const GraphInfo& graph, const NodeInfo& node) {
  std::string weights;
  for (const int input : node.inputs) {
    const EdgeInfo& value = graph.values[input];
    if (value.constant && !value.elements && value.shape && !value.shape->empty())
      weights += " " + sizes_text(value.shape);
  }
  if (weights.empty()) return node.details;
  return node.details + (node.details.empty() ? "weights" : ", weights") + weights;
}

std::vector<bool> mark_outputs(const GraphInfo& graph) {
  std::vector<bool> is_output(graph.values.size());
  for (const int output : graph.outputs) is_output[output] = true;
  return is_output;
}

bool is_foldable(const NodeInfo& node, const std::vector<bool>& is_output) {
  return node.constant && std::ranges::none_of(node.outputs, [&](int output) { return is_output[output]; });
}

}  // namespace tinfer::cli
