#include "loaders/onnx/translation.hpp"

#include "core/error.hpp"
#include "loaders/onnx/operators.hpp"
#include "ops/registry.hpp"

namespace tinfer {
namespace {

// The attributes that hold subgraphs, in the order that their operators number them.
constexpr std::pair<std::string_view, std::string_view> kSubgraphAttributes[] = {{"FlexAttention", "score_mod"},
                                                                                 {"FlexAttention", "prob_mod"},
                                                                                 {"If", "then_branch"},
                                                                                 {"If", "else_branch"},
                                                                                 {"Loop", "body"},
                                                                                 {"Scan", "body"},
                                                                                 {"SequenceMap", "body"}};

}  // namespace

std::vector<std::string_view> expect_subgraphs(OnnxNode& node, FunctionRef<bool(std::string_view)> has) {
  std::vector<std::string_view> names;
  for (const auto& [op, name] : kSubgraphAttributes) {
    if (op != node.op) continue;
    if (op == "FlexAttention") {  // Its subgraphs are optional, so it is told which it has.
      if (!has(name)) continue;
      node.attributes.set(name, std::ssize(names));
    }
    require(has(name), "the subgraph '{}' is missing", name);
    names.push_back(name);
  }
  return names;
}

void add_captures(OnnxNode& node, const ValueIds& captures) {
  node.inputs.insert(node.inputs.end(), captures.begin(), captures.end());
  node.attributes.set("captures", std::ssize(captures));
  node.attributes.find<int64_t>("captures");  // It is ours, so an operator need not read it.
}

bool can_translate(std::string_view op) { return Registry::builtin().contains(op) || find_expansion(op) != nullptr; }

ValueIds translate(Builder& b, OnnxNode& node) {
  upgrade(b, node);
  Expansion expansion = find_legacy_expansion(node.op, node.opset);
  if (expansion == nullptr) expansion = find_expansion(node.op);
  if (expansion == nullptr) return add_as_it_is(b, node);
  const ValueIds outputs = expansion(b, node);
  if (!b.has_unsupported()) expect_all_read(node.attributes);
  return outputs;
}

ValueIds add_as_it_is(Builder& b, const OnnxNode& node) {
  // Rules say nothing of an output that they do not know, and an evaluation would not write it.
  const int most = node.output_count > 1 ? most_outputs(node.op) : 1;
  require(node.output_count <= most, "expected at most {} outputs, got {}", most, node.output_count);
  return b.add(node.op, node.inputs, node.attributes, node.output_count, node.subgraphs);
}

Tensor tensor_of(const Attribute& attribute) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_same_v<T, Tensor>) {
          return value;
        } else if constexpr (dtype_of<T> != DType::undefined) {
          return Tensor::scalar(value);
        } else {
          return Tensor::of(value);
        }
      },
      attribute);
}

}  // namespace tinfer
