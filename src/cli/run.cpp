// `tinfer run`: one run, with its outputs shown, saved or checked.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "cli/bind_files.hpp"
#include "cli/comparison.hpp"
#include "cli/elements.hpp"
#include "cli/json.hpp"
#include "cli/load_options.hpp"
#include "cli/options.hpp"
#include "cli/ranking.hpp"
#include "cli/terminal.hpp"
#include "tinfer/arrays.hpp"
#include "tinfer/error.hpp"
#include "tinfer/session.hpp"

namespace tinfer::cli {
namespace {

constexpr int64_t kPreviewLength = 10;
constexpr int kDefaultTop = 5;

/// An output, with what the options ask about it.
struct Outcome {
  NamedValue output;
  std::vector<Ranking> rankings;
  std::vector<std::string> images;  ///< The file behind each ranking, if there is one.
  std::optional<Comparison> comparison;
};

std::string preview(const Tensor& tensor) {
  std::string text;
  for (int64_t i = 0; i < std::min(tensor.size(), kPreviewLength); ++i) text += element_text(tensor, i) + " ";
  return tensor.size() > kPreviewLength ? text + "..." : text;
}

std::string preview_map(const Value& map) {
  const Tensor& keys = map.map_keys();
  std::string text = "{";
  for (int64_t i = 0; i < std::min(keys.size(), kPreviewLength); ++i) {
    text += (i > 0 ? ", " : "") + element_text(keys, i) + ": " + element_text(map.map_values(), i);
  }
  return text + (keys.size() > kPreviewLength ? ", ...}" : "}");
}

bool is_map(const Value& value) { return value.kind() == Value::Kind::map; }

void print_elements(const Value& value, const std::string& indent) {
  if (is_map(value)) return print_line({indent, preview_map(value)});
  if (value.is_tensor() && value.tensor().size() > 0) print_line({indent, preview(value.tensor())});
  const auto parts = parts_of(value);
  for (const auto& [name, part] : std::span(parts).first(std::min<size_t>(parts.size(), kPreviewLength))) {
    print_line({indent, name, ": ", is_map(part) ? Text(preview_map(part)) : Text(to_string(part), Style::cyan)});
    if (!is_map(part)) print_elements(part, indent + "  ");
  }
  if (parts.size() > kPreviewLength) print_line({indent, "..."});
}

void print_rankings(const std::vector<Ranking>& rankings, const std::vector<std::string>& images) {
  for (size_t sample = 0; sample < rankings.size(); ++sample) {
    const std::string title = images.empty() ? fmt::format("sample {}", sample) : images[sample];
    if (rankings.size() > 1) print_line({{"  " + title, Style::faint}});
    Table table("<>><");
    for (const auto& [index, score, label] : rankings[sample]) {
      table.add({"", std::to_string(index), fmt::format("{:.4f}", score), label});
    }
    table.print();
  }
}

void print_outcome(const Outcome& outcome) {
  const auto& [name, value] = outcome.output;
  print_line({{name, Style::bold}, ": ", {to_string(value), Style::cyan}});
  if (outcome.rankings.empty()) print_elements(value, "  ");
  print_rankings(outcome.rankings, outcome.images);
  if (const auto& comparison = outcome.comparison) {
    const Text verdict = comparison->passed ? Text("matches", Style::green) : Text("DIFFERS", Style::red);
    print_line({"  ", verdict, ": ", comparison->summary});
  }
}

/// JSON has no numbers for NaN and the infinities, so they are the strings "nan", "inf" and "-inf".
Json number_json(double number) {
  if (std::isnan(number)) return "nan";
  return std::isinf(number) ? Json(fmt::format("{}", number)) : Json(number);
}

Json elements_json(const Tensor& tensor) {
  if (tensor.dtype() == DType::string) return tensor.to_vector<std::string>();
  if (tensor.dtype() == DType::boolean) return tensor.to_vector<bool>();
  if (tensor.dtype() == DType::uint64) return tensor.to_vector<uint64_t>();
  if (!is_floating(tensor.dtype())) return tensor.to_vector<int64_t>();
  Json numbers = Json::array();
  for (const double number : as_reals(tensor).to_vector<double>()) numbers.push_back(number_json(number));
  return numbers;
}

Json value_json(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::tensor: {
      const Tensor& tensor = value.tensor();
      const std::vector<int64_t> shape(tensor.shape().begin(), tensor.shape().end());
      return {{"dtype", to_string(tensor.dtype())}, {"shape", shape}, {"values", elements_json(tensor)}};
    }
    case Value::Kind::sequence: {
      Json items = Json::array();
      for (const Value& item : value.items()) items.push_back(value_json(item));
      return {{"kind", "sequence"}, {"items", items}};
    }
    case Value::Kind::map:
      return {{"kind", "map"}, {"keys", value_json(value.map_keys())}, {"values", value_json(value.map_values())}};
    default: return {{"kind", "none"}};
  }
}

Json outcome_json(const Outcome& outcome) {
  Json json = value_json(outcome.output.value);
  for (const Ranking& ranking : outcome.rankings) {
    Json& classes = json["top"].emplace_back();
    for (const auto& [index, score, label] : ranking) {
      classes.push_back({{"index", index}, {"score", number_json(score)}});
      if (!label.empty()) classes.back()["label"] = label;
    }
  }
  if (!outcome.images.empty()) json["images"] = outcome.images;
  if (const auto& comparison = outcome.comparison) {
    json["comparison"] = {{"passed", comparison->passed}, {"summary", comparison->summary}};
  }
  return json;
}

/// Whether the value is a sequence of maps from the same keys to float32, as a classifier's probabilities are.
bool is_score_table(const Value& value) {
  if (value.kind() != Value::Kind::sequence || value.items().empty()) return false;
  return std::ranges::all_of(value.items(), [&](const Value& row) {
    if (!is_map(row) || row.map_values().dtype() != DType::float32) return false;
    const Tensor& keys = value.items()[0].map_keys();
    return row.map_keys().raw() == keys.raw() || compare(row.map_keys(), keys, 0, 0).passed;
  });
}

Tensor stack_scores(std::span<const Value> rows) {
  Tensor table(DType::float32, {std::ssize(rows), rows[0].map_values().size()});
  auto* next = table.data<float>();
  for (const Value& row : rows) next = std::ranges::copy(row.map_values().values<float>(), next).out;
  return table;
}

/// Adds the value's tensors to `arrays`. The parts of a sequence or a map are named as "y/0" or "y/keys".
void flatten(const NamedValue& named, std::vector<NamedValue>& arrays) {
  if (named.value.is_tensor()) arrays.push_back(named);
  if (is_score_table(named.value)) {
    arrays.push_back({named.name + "/keys", named.value.items()[0].map_keys()});
    return arrays.push_back({named.name + "/values", stack_scores(named.value.items())});
  }
  for (const auto& [name, part] : parts_of(named.value)) flatten({named.name + "/" + name, part}, arrays);
}

void check_destination(const std::string& path, const Model& model) {
  const auto& outputs = model.outputs();
  if (path.ends_with(".npy") && (outputs.size() != 1 || outputs[0].kind != Value::Kind::tensor)) {
    throw Error(ErrorCode::usage, "a .npy holds one tensor: save to a .npz, or choose a tensor with --output");
  }
  check_array_destination(path);
}

void save(const std::string& path, const std::vector<Outcome>& outcomes) {
  if (path.ends_with(".npy")) return save_npy(path, outcomes[0].output.value.tensor());
  std::vector<NamedValue> arrays;
  for (const Outcome& outcome : outcomes) flatten(outcome.output, arrays);
  save_npz(path, arrays);
}

void add_rankings(std::vector<Outcome>& outcomes, const std::vector<std::string>& labels, const RunOptions& options) {
  const auto fits = [&](const Outcome& outcome) { return count_classes(outcome.output.value) == labels.size(); };
  if (!options.labels.empty() && !outcomes.empty() && std::ranges::none_of(outcomes, fits)) {
    const int64_t classes = count_classes(outcomes[0].output.value);
    throw Error(ErrorCode::invalid,
                fmt::format("{}: expected {} labels, got {}", options.labels, classes, labels.size()));
  }
  for (Outcome& outcome : outcomes) {
    outcome.rankings = rank_classes(outcome.output.value, options.top.value_or(kDefaultTop), labels);
  }
}

void name_rankings(std::vector<Outcome>& outcomes, const Model& model, const RunOptions& options) {
  for (const auto& images : sort_files(options.inputs.files, model).images) {
    for (Outcome& outcome : outcomes) {
      if (outcome.images.empty() && outcome.rankings.size() == images.size()) outcome.images = images;
    }
  }
}

void add_comparisons(std::vector<Outcome>& outcomes, const Model& model, const RunOptions& options) {
  const auto expected = read_values(options.expect, model.outputs(), "output");
  if (std::ranges::none_of(expected, &std::optional<Value>::has_value)) {
    throw Error(ErrorCode::invalid, "--expect gives none of the model's outputs");
  }
  for (size_t i = 0; i < outcomes.size(); ++i) {
    if (!expected[i]) continue;
    const Value& actual = outcomes[i].output.value;
    outcomes[i].comparison = options.norm_tolerance ? compare_norms(actual, *expected[i], *options.norm_tolerance)
                                                    : compare(actual, *expected[i], options.rtol, options.atol);
  }
}

}  // namespace

int run(const CommonOptions& common, const RunOptions& options) {
  LoadOptions loading = load_options(common);
  loading.outputs = options.outputs;
  const Model model = Model::load(common.model, loading);
  if (!options.save_to.empty()) check_destination(options.save_to, model);
  const auto labels = options.labels.empty() ? std::vector<std::string>() : read_labels(options.labels);
  const auto inputs = gather_inputs(model, options.inputs);

  std::vector<Outcome> outcomes;
  for (const Value& value : Session(model, {.threads = common.threads}).run(inputs)) {
    outcomes.push_back({.output = {model.outputs()[outcomes.size()].name, value}});
  }
  if (options.top || !options.labels.empty()) add_rankings(outcomes, labels, options);
  name_rankings(outcomes, model, options);
  if (!options.expect.empty()) add_comparisons(outcomes, model, options);
  if (!options.save_to.empty()) save(options.save_to, outcomes);

  if (common.json) {
    Json::object_t outputs;
    std::set<std::string_view> seen;  // The object's own look-up is linear.
    for (const Outcome& outcome : outcomes) {
      if (seen.insert(outcome.output.name).second) outputs.emplace_back(outcome.output.name, outcome_json(outcome));
    }
    print_json({{"outputs", std::move(outputs)}});
  } else {
    std::ranges::for_each(outcomes, print_outcome);
  }
  const auto differs = [](const Outcome& outcome) { return outcome.comparison && !outcome.comparison->passed; };
  return std::ranges::any_of(outcomes, differs) ? 1 : 0;
}

}  // namespace tinfer::cli
