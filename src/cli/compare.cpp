// `tinfer compare`: optimised against plain execution, and which node and pass are the first to differ.

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>

#include "cli/bind_files.hpp"
#include "cli/comparison.hpp"
#include "cli/json.hpp"
#include "cli/load_options.hpp"
#include "cli/options.hpp"
#include "cli/terminal.hpp"
#include "tinfer/inspect.hpp"
#include "tinfer/session.hpp"

namespace tinfer::cli {
namespace {

using Names = std::vector<std::string>;

struct Verdict {
  std::string tensor;
  Comparison comparison;
};

struct Culprit {
  NodeInfo node;
  Verdict verdict;
  std::optional<std::string> pass;
};

/// A count at which `differs` holds but not one before it, given that it holds at `count`; or else 0.
size_t bisect(size_t count, const std::function<bool(size_t)>& differs) {
  size_t low = 0;
  while (low < count) {
    const size_t middle = (low + count) / 2;
    if (differs(middle)) {
      count = middle;
    } else {
      low = middle + 1;
    }
  }
  return count;
}

/// The values that the first `count` nodes hand on to the later ones and to the caller. Asking for these alone leaves
/// the optimizer free to fuse everything before them, as it does in the whole model.
Names values_at_cut(const GraphInfo& graph, size_t count) {
  std::set<int> needed(graph.outputs.begin(), graph.outputs.end());
  for (const NodeInfo& node : std::span(graph.nodes).subspan(count))
    needed.insert(node.inputs.begin(), node.inputs.end());
  Names names;
  for (const NodeInfo& node : std::span(graph.nodes).first(count)) {
    for (const int output : node.outputs) {
      const EdgeInfo& value = graph.values[output];
      if (!value.constant && !value.name.empty() && needed.contains(output)) names.push_back(value.name);
    }
  }
  return names;
}

class PlainComparer {
 public:
  PlainComparer(const CommonOptions& common, const CompareOptions& options)
      : common_(common), tolerance_(options.tolerance) {
    const Model model = Model::load(common.model, options_for({}, 0));
    inputs_ = given_or_random_inputs(model, options.inputs);
    for (const ValueInfo& output : model.outputs()) outputs_.push_back(output.name);
  }

  std::vector<Verdict> compare_outputs() const { return compare_values(outputs_, passes_.size()); }

  Culprit find_culprit() const {
    const GraphInfo graph = inspect(common_.model, options_for({}, 0)).graph;
    const auto cut = [&](size_t count) { return count == graph.nodes.size() ? outputs_ : values_at_cut(graph, count); };
    const size_t nodes = bisect(graph.nodes.size(), [&](size_t count) { return differ(cut(count), passes_.size()); });
    const Names names = cut(nodes);
    const size_t passes = bisect(passes_.size(), [&](size_t count) { return differ(names, count); });

    const Verdict worst = std::ranges::max(compare_values(names, passes_.size()), {},
                                           [](const Verdict& verdict) { return verdict.comparison.relative_error; });
    const auto node = std::ranges::find_if(graph.nodes, [&](const NodeInfo& item) {
      return std::ranges::any_of(item.outputs, [&](int output) { return graph.values[output].name == worst.tensor; });
    });
    return {.node = node != graph.nodes.end() ? *node : NodeInfo(),
            .verdict = worst,
            .pass = passes > 0 ? std::optional(passes_[passes - 1]) : std::nullopt};
  }

 private:
  /// To compute `names` after the first `passes` passes.
  LoadOptions options_for(const Names& names, size_t passes) const {
    LoadOptions options = load_options(common_);
    options.outputs = names;
    options.optimize = options.optimize && passes > 0;
    options.skip_passes.insert(options.skip_passes.end(), passes_.begin() + passes, passes_.end());
    return options;
  }

  std::vector<Value> compute(const Names& names, size_t passes) const {
    return Session(Model::load(common_.model, options_for(names, passes)), {.threads = common_.threads}).run(inputs_);
  }

  std::vector<Verdict> compare_values(const Names& names, size_t passes) const {
    const std::vector<Value> expected = compute(names, 0);
    std::vector<Verdict> verdicts;
    try {
      const std::vector<Value> actual = compute(names, passes);
      for (size_t i = 0; i < names.size(); ++i)
        verdicts.push_back({names[i], compare_norms(actual[i], expected[i], tolerance_)});
    } catch (const Error& error) {
      // Failing where plain execution succeeds is a difference too.
      if (error.code() == ErrorCode::usage) throw;
      for (const std::string& name : names) verdicts.push_back({name, {.summary = error.what()}});
    }
    return verdicts;
  }

  bool differ(const Names& names, size_t passes) const {
    const auto differs = [](const Verdict& verdict) { return !verdict.comparison.passed; };
    return !names.empty() && std::ranges::any_of(compare_values(names, passes), differs);
  }

  const CommonOptions& common_;
  const double tolerance_;
  const Names passes_ = optimizer_passes();
  Names outputs_;
  std::vector<Value> inputs_;
};

void print_verdicts(const std::vector<Verdict>& verdicts, const std::optional<Culprit>& culprit) {
  for (const auto& [name, comparison] : verdicts) {
    const Text same[] = {{"same", Style::green}, fmt::format(" (relative norm {:.2g})", comparison.relative_error)};
    const Text differs[] = {{"differs", Style::red}, ": " + comparison.summary};
    const auto& [word, reason] = comparison.passed ? same : differs;
    print_line({{name, Style::bold}, ": ", word, reason});
  }
  if (!culprit) return;
  const auto& [node, verdict, pass] = *culprit;
  Table table("<<");
  table.add({{"first node", Style::bold}, fmt::format("'{}' ({})", node.name, node.op)});
  table.add({{"its value", Style::bold}, fmt::format("'{}': {}", verdict.tensor, verdict.comparison.summary)});
  table.add({{"pass", Style::bold}, pass.value_or("none: two plain runs differ too")});
  print_line();
  table.print();
}

Json verdicts_json(const std::vector<Verdict>& verdicts, const std::optional<Culprit>& culprit) {
  Json json{{"same", !culprit}, {"outputs", Json::array()}};
  for (const auto& [name, comparison] : verdicts) {
    json["outputs"].push_back({{"name", name},
                               {"same", comparison.passed},
                               {"relative_error", comparison.relative_error},
                               {"summary", comparison.summary}});
  }
  if (culprit) {
    const auto& [node, verdict, pass] = *culprit;
    json["first_difference"] = {{"node", node.name},
                                {"op", node.op},
                                {"tensor", verdict.tensor},
                                {"summary", verdict.comparison.summary},
                                {"pass", pass ? Json(*pass) : Json()}};
  }
  return json;
}

}  // namespace

int compare_with_plain(const CommonOptions& common, const CompareOptions& options) {
  const PlainComparer comparer(common, options);
  const std::vector<Verdict> verdicts = comparer.compare_outputs();
  const bool same = std::ranges::all_of(verdicts, [](const Verdict& verdict) { return verdict.comparison.passed; });
  const auto culprit = same ? std::nullopt : std::optional(comparer.find_culprit());
  if (common.json) {
    print_json(verdicts_json(verdicts, culprit));
  } else {
    print_verdicts(verdicts, culprit);
  }
  return same ? 0 : 1;
}

}  // namespace tinfer::cli
