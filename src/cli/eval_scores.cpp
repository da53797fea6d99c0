#include "cli/eval_scores.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/elements.hpp"
#include "cli/ranking.hpp"
#include "tinfer/error.hpp"

namespace tinfer::cli {
namespace {

/// Applies a softmax, unless the scores are probabilities already. The tolerance allows for 8 and 16-bit outputs.
void make_probabilities(std::span<double> scores) {
  const auto sum = [&] { return std::accumulate(scores.begin(), scores.end(), 0.0); };
  const auto [least, most] = std::ranges::minmax(scores);
  if (least >= 0 && std::abs(sum() - 1) < 0.02) return;
  for (double& score : scores) score = score == most ? 1 : std::exp(score - most);
  const double total = sum();
  for (double& score : scores) score /= total;
}

/// The number of values for each sample.
int64_t output_width(const Value& output, int64_t rows) {
  if (count_classes(output) > 0) {
    const Tensor& tensor = output.tensor();
    const int64_t width = tensor.size() / rows;
    const bool batched = rows == 1 || (tensor.rank() > 0 && tensor.shape()[0] == rows);
    if (batched && (width == 1 || width == count_classes(output))) return width;
  }
  throw Error(
      ErrorCode::invalid,
      fmt::format("expected scores or an integer label for each of {} samples, got {}; --output chooses another "
                  "tensor",
                  rows, to_string(output)));
}

}  // namespace

std::vector<double> Answers::two_classes(std::span<const double> scores) {
  std::vector<double> pairs;
  for (const double score : scores) {
    needs_logits_ |= !logits_ && (score < 0 || score > 1);
    const double chance = logits_ ? 1 / (1 + std::exp(-score)) : score;
    pairs.insert(pairs.end(), {1 - chance, chance});
  }
  return pairs;
}

void Answers::add(const Value& output, int64_t rows) {
  const int64_t width = output_width(output, rows);
  if (width == 1 && !is_floating(output.tensor().dtype())) {
    const auto labels = output.tensor().to_vector<int64_t>();
    votes_.resize(count_);
    for (int64_t sample = 0; sample < count_; ++sample) ++votes_[sample][labels[sample]];
    return;
  }
  auto scores = output.tensor().to_vector<double>();
  scores.resize(count_ * width);
  if (width == 1) scores = two_classes(scores);
  classes_ = std::max<int64_t>(width, 2);
  scores_.resize(scores.size());
  for (int64_t sample = 0; sample < count_ && copies_ > 1; ++sample) {
    make_probabilities(std::span(scores).subspan(sample * classes_, classes_));
  }
  for (size_t i = 0; i < scores.size(); ++i) scores_[i] += scores[i] / copies_;
}

bool Answers::within_top(int64_t sample, int64_t label, int64_t top) const {
  if (classes_ == 0) {
    const auto& votes = votes_[sample];
    const auto own = votes.find(label);
    return own != votes.end() &&
           std::ranges::count_if(votes, [&](const auto& other) { return other.second >= own->second; }) <= top;
  }
  const std::span row = std::span(scores_).subspan(sample * classes_, classes_);
  if (label < 0 || label >= classes_ || std::isnan(row[label])) return false;
  return std::ranges::count_if(row, [&](double other) { return !(other < row[label]); }) <= top;
}

int64_t Answers::prediction(int64_t sample) const {
  const std::span row = std::span(scores_).subspan(sample * classes_, classes_);
  const auto count_of = [](const auto& vote) { return vote.second; };
  const int64_t best = classes_ == 0 ? std::ranges::max_element(votes_[sample], {}, count_of)->first
                                     : std::ranges::max_element(row) - row.begin();
  return best >= 0 && within_top(sample, best, 1) ? best : kUndecided;
}

void Tally::add(const Answers& answers, std::span<const int64_t> labels) {
  model_classes = answers.classes();
  for (int64_t sample = 0; sample < std::ssize(labels); ++sample) {
    const int64_t prediction = answers.prediction(sample);
    const bool top5 = answers.within_top(sample, labels[sample], 5);
    for (ClassTally* tally : {&all, &by_label[labels[sample]]}) {
      ++tally->count;
      tally->top1 += prediction == labels[sample];
      tally->top5 += top5;
      ++tally->predicted[prediction];
    }
  }
}

}  // namespace tinfer::cli
