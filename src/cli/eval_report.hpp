// What `tinfer eval` shows: its progress, and its results.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "cli/eval_scores.hpp"

namespace tinfer::cli {

/// A bar on stderr, if that is a terminal. It is erased at the end.
class Progress {
 public:
  explicit Progress(int64_t total);
  Progress(const Progress&) = delete;
  ~Progress();

  void show(int64_t done);
  double seconds() const;

 private:
  int64_t total_;
  bool visible_;
  double next_seconds_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

struct EvalReport {
  Tally tally;
  std::vector<std::string> names;  ///< Of the classes, as far as they have any.
  double seconds = 0;
  int64_t batch = 0;
  int threads = 0;
};

void print_report(const EvalReport& report, bool json);

}  // namespace tinfer::cli
