// `tinfer bench`: load time, latency and memory, and where the time goes.

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <map>
#include <numeric>

#include "cli/bind_files.hpp"
#include "cli/json.hpp"
#include "cli/load_options.hpp"
#include "cli/options.hpp"
#include "cli/terminal.hpp"
#include "tinfer/error.hpp"
#include "tinfer/session.hpp"

namespace tinfer::cli {
namespace {

constexpr double kWarmUpShare = 0.1;
constexpr size_t kMaxProfiledRuns = 25;

class Stopwatch {
 public:
  double ms() const { return std::chrono::duration<double, std::milli>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// The cost of a node, or of all nodes of one operator.
struct Cost {
  NodeTiming node;
  int count = 1;

  double ms() const { return 1000 * node.seconds; }
  double gflops() const { return node.seconds > 0 ? static_cast<double>(node.flops) / node.seconds / 1e9 : 0; }
};

struct Measurements {
  std::vector<std::pair<std::string, std::string>> inputs;  ///< Names and types.
  int threads = 0;
  double load_ms = 0;
  double first_run_ms = 0;
  double peak_memory_mb = 0;
  size_t runs = 0;
  std::vector<std::pair<std::string, double>> latency_ms;
  std::vector<Cost> nodes;
  std::vector<Cost> operators;
};

double peak_memory_mb() {
  // On Linux getrusage also counts the memory of the parent process, from before the exec.
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (double kilobytes = 0; word == "VmHWM:" && status >> kilobytes) return kilobytes * 1024 / 1e6;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) * 1024 / 1e6;
}

/// The nearest-rank percentile.
double percentile(std::vector<double>& samples, double percent) {
  const auto rank = std::max<size_t>(1, std::ceil(percent * static_cast<double>(samples.size()) / 100));
  std::ranges::nth_element(samples, samples.begin() + rank - 1);
  return samples[rank - 1];
}

double time_run(Session& session, const std::vector<Value>& inputs) {
  const Stopwatch stopwatch;
  session.run(inputs);
  return stopwatch.ms();
}

std::vector<double> time_runs(Session& session, const std::vector<Value>& inputs, const BenchOptions& options) {
  const size_t most = options.runs.value_or(BenchOptions::kMaxRuns);
  std::vector<double> times;
  const Stopwatch total;
  do {
    times.push_back(time_run(session, inputs));
  } while (times.size() < most && (options.runs || total.ms() < 1000 * options.seconds));
  return times;
}

/// Each node with its median time.
std::vector<Cost> profile_nodes(Session& session, const std::vector<Value>& inputs, size_t runs) {
  std::vector<NodeTiming> timings;
  std::vector<std::vector<double>> seconds;
  for (size_t run = 0; run < runs; ++run) {
    timings = session.profile(inputs);
    seconds.resize(timings.size());
    for (size_t i = 0; i < timings.size(); ++i) seconds[i].push_back(timings[i].seconds);
  }
  std::vector<Cost> nodes;
  for (size_t i = 0; i < timings.size(); ++i) {
    timings[i].seconds = percentile(seconds[i], 50);
    nodes.push_back({.node = timings[i]});
  }
  return nodes;
}

/// The most costly operator comes first.
std::vector<Cost> sum_by_operator(const std::vector<Cost>& nodes) {
  std::map<std::string, Cost> sums;
  for (const Cost& cost : nodes) {
    const auto [entry, added] = sums.emplace(cost.node.op, cost);
    if (added) continue;
    entry->second.node.seconds += cost.node.seconds;
    entry->second.node.flops += cost.node.flops;
    ++entry->second.count;
  }
  std::vector<Cost> operators;
  for (const auto& [op, sum] : sums) operators.push_back(sum);
  std::ranges::sort(operators, std::greater(), &Cost::ms);
  return operators;
}

/// In the Trace Event Format, whose times are microseconds.
void write_trace(const std::string& path, const std::vector<NodeTiming>& timings) {
  Json events = Json::array();
  for (const NodeTiming& node : timings) {
    events.push_back(
        {{"name", node.op},
         {"ph", "X"},
         {"pid", 1},
         {"tid", 1},
         {"ts", 1e6 * node.start_seconds},
         {"dur", 1e6 * node.seconds},
         {"args", {{"node", node.name}, {"details", node.details}, {"output", node.output}, {"flops", node.flops}}}});
  }
  save_text(path, json_text({{"traceEvents", events}}) + '\n');
}

Measurements measure(const CommonOptions& common, const BenchOptions& options) {
  if (!options.trace.empty()) check_writable(options.trace);
  const Stopwatch loading;
  const Model model = Model::load(common.model, load_options(common));
  Session session(model, {.threads = common.threads});
  Measurements result{.threads = session.threads(), .load_ms = loading.ms()};

  const auto inputs = given_or_random_inputs(model, options.inputs);
  for (size_t i = 0; i < inputs.size(); ++i) result.inputs.emplace_back(model.inputs()[i].name, to_string(inputs[i]));

  const Stopwatch warming;
  result.first_run_ms = time_run(session, inputs);
  while (!options.runs && warming.ms() < 1000 * kWarmUpShare * options.seconds) session.run(inputs);
  // Before the samples, which take more memory than a small model does.
  result.peak_memory_mb = peak_memory_mb();

  auto times = time_runs(session, inputs, options);
  result.runs = times.size();
  result.latency_ms = {{"min", percentile(times, 0)},
                       {"p50", percentile(times, 50)},
                       {"p90", percentile(times, 90)},
                       {"p99", percentile(times, 99)},
                       {"mean", std::accumulate(times.begin(), times.end(), 0.0) / static_cast<double>(times.size())}};
  if (!options.trace.empty()) write_trace(options.trace, session.profile(inputs));
  if (options.profile) {
    result.nodes = profile_nodes(session, inputs, std::min(times.size(), kMaxProfiledRuns));
    result.operators = sum_by_operator(result.nodes);
  }
  return result;
}

/// Three significant digits at least, and no exponent.
std::string ms_text(double ms) {
  const int decimals = ms > 0 ? 2 - static_cast<int>(std::floor(std::log10(ms))) : 0;
  return fmt::format("{:.{}f}", ms, std::max(decimals, 0));
}

void print_profile(const Measurements& result) {
  double total_ms = 0;
  for (const Cost& cost : result.nodes) total_ms += cost.ms();
  const auto row = [&](const Cost& cost, std::initializer_list<Text> rest) {
    std::vector<Text> cells{fmt::format("{:.4f}", cost.ms()),
                            fmt::format("{:.1f}%", 100 * cost.ms() / total_ms),
                            cost.node.flops > 0 ? fmt::format("{:.1f}", cost.gflops()) : "",
                            {cost.node.op, Style::yellow}};
    cells.insert(cells.end(), rest);
    return cells;
  };

  Table nodes(">>><<<<");
  nodes.add_header({"ms", "share", "GFLOP/s", "operator", "output", "attributes", "node"});
  for (const Cost& cost : result.nodes) {
    nodes.add(row(cost, {{cost.node.output, Style::cyan}, cost.node.details, {cost.node.name, Style::faint}}));
  }
  Table operators(">>><>");
  operators.add_header({"ms", "share", "GFLOP/s", "operator", "nodes"});
  for (const Cost& cost : result.operators) operators.add(row(cost, {std::to_string(cost.count)}));
  for (const Table* table : {&nodes, &operators}) {
    table->print();
    print_line();
  }
}

void print_measurements(const Measurements& result) {
  if (!result.nodes.empty()) print_profile(result);
  std::string latency;
  for (const auto& [name, ms] : result.latency_ms) latency += fmt::format("{} {}  ", name, ms_text(ms));
  Table table("<<");
  const auto add = [&](const char* key, const std::string& value) { table.add({{key, Style::bold}, value}); };
  for (const auto& [name, type] : result.inputs) add("input", name + ": " + type);
  add("threads", std::to_string(result.threads));
  add("load", ms_text(result.load_ms) + " ms");
  add("first run", ms_text(result.first_run_ms) + " ms");
  add("latency", fmt::format("{}(ms, over {} runs)", latency, result.runs));
  add("peak memory", fmt::format("{:.1f} MB", result.peak_memory_mb));
  table.print();
}

Json measurements_json(const Measurements& result) {
  Json json{{"inputs", Json::object_t(result.inputs.begin(), result.inputs.end())},
            {"threads", result.threads},
            {"load_ms", result.load_ms},
            {"first_run_ms", result.first_run_ms},
            {"runs", result.runs},
            {"latency_ms", Json::object_t(result.latency_ms.begin(), result.latency_ms.end())},
            {"peak_memory_mb", result.peak_memory_mb}};
  const auto with_cost = [](Json entry, const Cost& cost) {
    entry.update({{"op", cost.node.op}, {"ms", cost.ms()}, {"flops", cost.node.flops}, {"gflops", cost.gflops()}});
    return entry;
  };
  for (const Cost& cost : result.nodes) {
    const NodeTiming& node = cost.node;
    json["nodes"].push_back(with_cost({{"name", node.name}, {"details", node.details}, {"output", node.output}}, cost));
  }
  for (const Cost& cost : result.operators) json["operators"].push_back(with_cost({{"nodes", cost.count}}, cost));
  return json;
}

}  // namespace

int bench(const CommonOptions& common, const BenchOptions& options) {
  const Measurements result = measure(common, options);
  if (common.json) {
    print_json(measurements_json(result));
  } else {
    print_measurements(result);
  }
  return 0;
}

}  // namespace tinfer::cli
