#include "cli/ranking.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numeric>

#include "cli/elements.hpp"
#include "tinfer/error.hpp"

namespace tinfer::cli {

std::vector<std::string> read_labels(const std::string& path) {
  std::ifstream file(path);
  std::vector<std::string> labels;
  for (std::string line; std::getline(file, line);) labels.push_back(line.substr(0, line.find('\r')));
  if (!file.eof()) throw Error(ErrorCode::invalid, path + ": cannot read the labels");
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
    const auto key = [&](int64_t i) { return std::pair(std::isnan(sample[i]) ? INFINITY : -sample[i], i); };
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
