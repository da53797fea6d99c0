#include "cli/ranking.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <numeric>
#include <tuple>

#include "cli/elements.hpp"
#include "tinfer/error.hpp"

namespace tinfer::cli {

std::vector<std::string> read_labels(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  constexpr const char* kBlanks = " \t\r";
  std::ifstream file(path);
  std::vector<std::string> labels;
  for (std::string line; std::getline(file, line);) {
    if (line.find('\0') != std::string::npos) {
      throw Error(ErrorCode::invalid, path + ": expected labels in UTF-8, got UTF-16 or binary data");
    }
    if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
    line.erase(line.find_last_not_of(kBlanks) + 1);
    if (line.find('\r') != std::string::npos) {
      throw Error(ErrorCode::invalid, path + ": expected lines that end with LF or CRLF, got CR alone");
    }
    labels.push_back(line.erase(0, line.find_first_not_of(kBlanks)));
  }
  if (!file.eof()) throw Error(ErrorCode::invalid, path + ": cannot read the labels: " + std::strerror(errno));
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  return labels;
}

int64_t count_classes(const Value& scores) {
  if (!scores.is_tensor()) return 0;
  const Tensor& tensor = scores.tensor();
  if (tensor.size() == 0 || tensor.dtype() == DType::string || is_complex(tensor.dtype())) return 0;
  for (int axis = tensor.rank() - 1; axis >= 0; --axis) {
    if (tensor.shape()[axis] > 1) return tensor.shape()[axis];
  }
  return 1;
}

std::vector<Ranking> rank_classes(const Value& scores, int top, const std::vector<std::string>& labels) {
  const int64_t classes = count_classes(scores);
  if (classes == 0) return {};
  const auto values = scores.tensor().to_vector<double>();
  const int64_t count = std::min<int64_t>(top, classes);
  std::vector<Ranking> rankings;
  std::vector<int64_t> order(classes);
  for (size_t first = 0; first < values.size(); first += classes) {
    const double* sample = &values[first];
    // NaNs go last, and ties go to the lower index.
    const auto key = [&](int64_t i) {
      const bool is_nan = std::isnan(sample[i]);
      return std::tuple(is_nan, is_nan ? 0 : -sample[i], i);
    };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + count, {}, key);
    Ranking& ranking = rankings.emplace_back();
    for (const int64_t i : std::span(order).first(count)) {
      ranking.push_back({.index = i, .score = sample[i], .label = labels.size() == classes ? labels[i] : ""});
    }
  }
  return rankings;
}

}  // namespace tinfer::cli
