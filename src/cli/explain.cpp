// `tinfer dump --explain`: why a tensor has its dtype and shape.

#include "tinfer/explain.hpp"

#include "cli/json.hpp"
#include "cli/load_options.hpp"
#include "cli/log.hpp"
#include "cli/options.hpp"
#include "cli/terminal.hpp"

namespace tinfer::cli {
namespace {

void print_explanation(const Explanation& explanation) {
  print_line({{explanation.tensor.name, Style::bold}, ": ", {to_string(explanation.tensor), Style::cyan}});
  for (const auto& [subject, value, chain] : explanation.reasons) {
    print_line();
    print_line({{subject, Style::bold}, " is ", {value == "?" ? "unknown" : value, Style::cyan}});
    for (const Reason::Step& step : chain) {
      const bool is_minor = step.kind == "passed" || step.kind == "omitted";
      print_line({"  ", {step.text, is_minor ? Style::faint : Style::plain}});
    }
  }
}

Json explanation_json(const Explanation& explanation) {
  Json reasons = Json::array();
  for (const auto& [subject, value, chain] : explanation.reasons) {
    Json steps = Json::array();
    for (const auto& [kind, node, text] : chain) steps.push_back({{"kind", kind}, {"node", node}, {"text", text}});
    reasons.push_back({{"subject", subject}, {"value", value}, {"chain", std::move(steps)}});
  }
  Json problems = Json::array();
  for (const Error& problem : explanation.problems) problems.push_back(problem.what());
  return {{"tensor", explanation.tensor.name},
          {"type", to_string(explanation.tensor)},
          {"reasons", std::move(reasons)},
          {"problems", std::move(problems)}};
}

}  // namespace

int explain_tensor(const CommonOptions& common, const std::string& tensor) {
  const Explanation explanation = explain(common.model, tensor, load_options(common));
  if (common.json) {
    print_json(explanation_json(explanation));
  } else {
    print_explanation(explanation);
  }
  return report_problems(explanation.problems);
}

}  // namespace tinfer::cli
