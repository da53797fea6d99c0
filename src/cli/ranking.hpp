// The highest scores of a classifier's output, and the names of their classes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tinfer/value.hpp"

namespace tinfer::cli {

struct RankedClass {
  int64_t index = 0;
  double score = 0;
  std::string label;
};

/// The best classes of one sample, best first.
using Ranking = std::vector<RankedClass>;

/// The lines of a UTF-8 file, without the spaces around them, a byte order mark, or blank last lines.
std::vector<std::string> read_labels(const std::string& path);

/// The size of the last axis that is longer than 1, or 0 if the value holds no scores.
int64_t count_classes(const Value& scores);

/// A ranking for each sample. It has labels if `labels` has one for each class.
std::vector<Ranking> rank_classes(const Value& scores, int top, const std::vector<std::string>& labels);

}  // namespace tinfer::cli
