#include "cli/eval_report.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "cli/json.hpp"
#include "cli/log.hpp"
#include "cli/terminal.hpp"

namespace tinfer::cli {
namespace {

/// The most classes for which the confusion matrix is printed as text, and as JSON.
constexpr int64_t kMostTextColumns = 20;
constexpr int64_t kMostJsonColumns = 2048;

double fraction(int64_t part, int64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

std::string percent_text(int64_t part, int64_t whole) { return fmt::format("{:.2f}%", 100 * fraction(part, whole)); }

int64_t times_predicted(const ClassTally& tally, int64_t prediction) {
  const auto found = tally.predicted.find(prediction);
  return found == tally.predicted.end() ? 0 : found->second;
}

std::string class_name(const EvalReport& report, int64_t label) {
  return label < std::ssize(report.names) ? report.names[label] : "";
}

/// The last class that the model scores or predicts, or that is a label.
int64_t last_class(const Tally& tally) {
  return std::max({tally.model_classes - 1, tally.by_label.rbegin()->first, tally.all.predicted.rbegin()->first});
}

Json accuracy_json(const ClassTally& tally) {
  return {{"count", tally.count},
          {"top1", fraction(tally.top1, tally.count)},
          {"top5", fraction(tally.top5, tally.count)},
          {"undecided", times_predicted(tally, kUndecided)}};
}

Json confusion_json(const Tally& tally) {
  if (last_class(tally) >= kMostJsonColumns) return nullptr;
  const size_t side = last_class(tally) + 1;
  std::vector matrix(side, std::vector<int64_t>(side));
  for (const auto& [label, row] : tally.by_label) {
    for (const auto& [prediction, count] : row.predicted) {
      if (prediction != kUndecided) matrix[label][prediction] = count;
    }
  }
  return matrix;
}

Json evaluation_json(const EvalReport& report) {
  Json json = accuracy_json(report.tally.all);
  json["seconds"] = report.seconds;
  json["samples_per_second"] = static_cast<double>(report.tally.all.count) / report.seconds;
  json["batch"] = report.batch;
  json["threads"] = report.threads;
  for (const auto& [label, tally] : report.tally.by_label) {
    Json& entry = json["per_class"].emplace_back(Json{{"class", label}});
    if (const std::string name = class_name(report, label); !name.empty()) entry["name"] = name;
    entry.update(accuracy_json(tally));
  }
  json["confusion"] = confusion_json(report.tally);
  return json;
}

/// A row for each class: its accuracy, then its row of the confusion matrix.
void print_classes(const EvalReport& report) {
  const int64_t columns = last_class(report.tally) < kMostTextColumns ? last_class(report.tally) + 1 : 0;
  std::vector<std::string> titles{"class", "", "count", "top-1", "top-5"};
  if (columns > 0) titles.emplace_back(" taken for");
  for (int64_t column = 0; column < columns; ++column) titles.push_back(std::to_string(column));
  Table table("><" + std::string(titles.size() - 2, '>'));
  table.add_header(titles);
  for (const auto& [label, tally] : report.tally.by_label) {
    std::vector<Text> cells{std::to_string(label), class_name(report, label), std::to_string(tally.count),
                            percent_text(tally.top1, tally.count), percent_text(tally.top5, tally.count)};
    if (columns > 0) cells.emplace_back("");
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t count = times_predicted(tally, column);
      cells.emplace_back(std::to_string(count), column == label ? Style::bold : Style::plain);
    }
    table.add(cells);
  }
  table.print();
}

void warn_of_misses(const Tally& tally) {
  int64_t beyond = 0;
  for (const auto& [label, row] : tally.by_label) beyond += label >= tally.model_classes ? row.count : 0;
  if (tally.model_classes > 0 && beyond > 0) {
    log_warning(fmt::format("the model scores {} classes, so {} samples with labels up to {} count as wrong",
                            tally.model_classes, beyond, tally.by_label.rbegin()->first));
  }
  if (const int64_t undecided = times_predicted(tally.all, kUndecided); undecided > 0) {
    log_warning(fmt::format("{} samples have a tie for the best score, or a NaN, and count as wrong", undecided));
  }
}

}  // namespace

Progress::Progress(int64_t total) : total_(total), visible_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (visible_) std::fputs("\r\033[K", stderr);
}

double Progress::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

void Progress::show(int64_t done) {
  constexpr int64_t kWidth = 30;
  if (!visible_ || seconds() < next_seconds_) return;
  next_seconds_ = seconds() + 0.1;
  const auto left = static_cast<int64_t>(std::ceil(seconds() * fraction(total_ - done, done)));
  const std::string bar(static_cast<size_t>(kWidth * fraction(done, total_)), '#');
  const auto line =
      fmt::format("\r[{:<{}}] {}/{}, {}:{:02} left\033[K", bar, kWidth, done, total_, left / 60, left % 60);
  std::fputs(line.c_str(), stderr);
}

void print_report(const EvalReport& report, bool json) {
  warn_of_misses(report.tally);
  if (json) return print_json(evaluation_json(report));
  print_classes(report);
  print_line();
  const ClassTally& all = report.tally.all;
  Table table("<<");
  table.add({"samples", std::to_string(all.count)});
  table.add({"top-1", {percent_text(all.top1, all.count), Style::bold}});
  table.add({"top-5", percent_text(all.top5, all.count)});
  table.add({"throughput", fmt::format("{:.0f} samples/s ({:.3f} s, batch {}, threads {})",
                                       static_cast<double>(all.count) / report.seconds, report.seconds, report.batch,
                                       report.threads)});
  table.print();
}

}  // namespace tinfer::cli
