// From a model's outputs to counts of right and wrong answers.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "tinfer/value.hpp"

namespace tinfer::cli {

/// The prediction where the best score is tied, or any is NaN.
inline constexpr int64_t kUndecided = -1;

/// What a model says of a batch, over one or more augmented copies of it.
class Answers {
 public:
  /// A single score for each sample is the chance of class 1, or with `logits` its logit.
  Answers(int64_t count, int copies, bool logits) : count_(count), copies_(copies), logits_(logits) {}

  /// Takes the output for one copy, which has `rows` samples with the padding.
  void add(const Value& output, int64_t rows);

  /// The number of scores for each sample, or 0 if the model gives labels.
  int64_t classes() const { return classes_; }
  /// A row for each sample: the model's own scores, or the mean probabilities of several copies.
  const std::vector<double>& scores() const { return scores_; }
  /// Whether single scores were taken for probabilities, and cannot be.
  bool needs_logits() const { return needs_logits_; }

  int64_t prediction(int64_t sample) const;
  /// Whether fewer than `top` other classes might be preferred to `label`.
  bool within_top(int64_t sample, int64_t label, int64_t top) const;

 private:
  std::vector<double> two_classes(std::span<const double> scores);

  int64_t count_;
  int copies_;
  bool logits_;
  bool needs_logits_ = false;
  int64_t classes_ = 0;
  std::vector<double> scores_;
  std::vector<std::map<int64_t, int>> votes_;
};

struct ClassTally {
  int64_t count = 0;
  int64_t top1 = 0;
  int64_t top5 = 0;
  std::map<int64_t, int64_t> predicted;  ///< How often each class was the prediction.
};

/// Counts that do not depend on the order of the batches.
struct Tally {
  void add(const Answers& answers, std::span<const int64_t> labels);

  ClassTally all;
  std::map<int64_t, ClassTally> by_label;
  int64_t model_classes = 0;  ///< 0 if the model gives labels.
};

}  // namespace tinfer::cli
