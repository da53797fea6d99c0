#include "loaders/tensorflow/body.hpp"

#include <graph_def.pb.h>

#include <algorithm>
#include <charconv>

#include "core/error.hpp"
#include "core/place.hpp"

namespace tinfer {
namespace {

constexpr int kMaxTfOutputs = 1 << 16;
constexpr int kMaxTfAttributes = 1000;

// A function refers to an output by its name. These are the names that are not their operator's first.
constexpr struct {
  std::string_view op_prefix;
  std::string_view name;
  int position;
} kLaterOutputs[] = {
    {"BroadcastGradientArgs", "r1", 1},
    {"FusedBatchNorm", "batch_mean", 1},
    {"FusedBatchNorm", "batch_variance", 2},
    {"FusedBatchNorm", "reserve_space_1", 3},
    {"FusedBatchNorm", "reserve_space_2", 4},
    {"FusedBatchNorm", "reserve_space_3", 5},
    {"ListDiff", "idx", 1},
    {"MaxPoolWithArgmax", "argmax", 1},
    {"Merge", "value_index", 1},
    {"NonMaxSuppressionV4", "valid_outputs", 1},
    {"NonMaxSuppressionV5", "selected_scores", 1},
    {"NonMaxSuppressionV5", "valid_outputs", 2},
    {"Switch", "output_true", 1},
    {"TensorArrayV3", "flow", 1},
    {"TensorListConcat", "lengths", 1},
    {"TensorListPopBack", "tensor", 1},
    {"TopK", "indices", 1},
    {"Unique", "idx", 1},
    {"Unique", "count", 2},
};

int output_position(std::string_view op, std::string_view name, const TfLibrary& library) {
  if (const auto function = library.find(op); function != library.end()) {
    const auto& outputs = function->second->signature().output_arg();
    return static_cast<int>(std::ranges::find(outputs, name, &tf::OpDef::ArgDef::name) - outputs.begin());
  }
  for (const auto& output : kLaterOutputs) {
    if (output.name == name && op.starts_with(output.op_prefix)) return output.position;
  }
  return 0;
}

/// Takes a last ":1" off the reference.
int take_output_index(std::string_view& reference) {
  const size_t colon = reference.rfind(':');
  if (colon == std::string_view::npos) return 0;
  uint16_t index = 0;
  const auto [end, error] = std::from_chars(reference.data() + colon + 1, reference.data() + reference.size(), index);
  if (error != std::errc() || end != reference.data() + reference.size()) return 0;
  reference = reference.substr(0, colon);
  return index;
}

int stated_output_count(const TfNode& node) {
  const tf::AttrValue* stated = node.attribute(node.op == "Unpack" ? "num" : "num_split");
  const int64_t count = stated != nullptr ? stated->i() : node.op.starts_with("TopK") ? 2 : 1;
  if (count > kMaxTfOutputs) fail(ErrorCode::limit, "node '{}' has over {} outputs", node.name, kMaxTfOutputs);
  return static_cast<int>(std::max<int64_t>(count, 1));
}

/// A few bytes can give a node many outputs, and each repeats its name.
void expect_few_outputs(const std::vector<TfNode>& nodes) {
  constexpr uint64_t kBytesOfOutput = 128;
  constexpr uint64_t kMostBytes = 64 << 20;
  uint64_t bytes = 0;
  for (const TfNode& node : nodes) bytes += (node.output_count - 1) * (kBytesOfOutput + node.name.size());
  if (bytes > kMostBytes) fail(ErrorCode::limit, "the outputs of the nodes would take over {} MB", kMostBytes >> 20);
}

}  // namespace

const tf::AttrValue* TfNode::attribute(std::string_view key) const {
  const auto entry = std::ranges::find(def->attr(), key, &tf::AttrEntry::key);
  return entry == def->attr().end() ? nullptr : &entry->value();
}

TfTensor TfNode::input(size_t index) const {
  require(index < inputs.size(), "input {} of node '{}' ({}) is missing", index, name, op);
  return inputs[index];
}

TfBody::TfBody(const tf::GraphDef& graph, const TfLibrary& library) {
  for (const tf::NodeDef& def : graph.node()) add_node(def.name(), def.op(), def);
  connect(library);
}

TfBody::TfBody(const tf::FunctionDef& function, const TfLibrary& library) {
  for (const auto& argument : function.signature().input_arg()) {
    whole.parameters.push_back({.node = static_cast<int>(nodes.size())});
    add_node(argument.name(), TfNode::kParameter, tf::NodeDef::default_instance());
  }
  for (const tf::NodeDef& def : function.node_def()) add_node(def.name(), def.op(), def);
  std::map<std::string_view, std::string_view> returned;
  for (const auto& result : function.ret()) returned.emplace(result.key(), result.value());
  for (const auto& output : function.signature().output_arg()) {
    require(returned.contains(output.name()), "the function does not return its output '{}'", output.name());
    whole.results.push_back(resolve(returned[output.name()], library));
  }
  connect(library);
}

void TfBody::add_node(std::string_view name, std::string_view op, const tf::NodeDef& def) {
  require(positions_.emplace(name, nodes.size()).second, "two nodes are named '{}'", name);
  require(!op.empty(), "node '{}' has no operator", name);
  if (def.attr_size() > kMaxTfAttributes) {
    fail(ErrorCode::limit, "node '{}' has over {} attributes", name, kMaxTfAttributes);
  }
  // RefSwitch and its kin differ only in that they pass a variable by reference.
  nodes.push_back({.name = name, .op = op.starts_with("Ref") ? op.substr(3) : op, .def = &def});
  nodes.back().output_count = stated_output_count(nodes.back());
}

void TfBody::connect(const TfLibrary& library) {
  for (TfNode& node : nodes) {
    try {
      for (const std::string_view reference : node.def->input()) {
        if (reference.starts_with('^')) {
          node.controls.push_back(resolve(reference.substr(1), library).node);
        } else {
          node.inputs.push_back(resolve(reference, library));
        }
      }
    } catch (const Error& error) {
      throw error.within(node_place(node.name, node.op));
    }
  }
  expect_few_outputs(nodes);
  raise_control_flow(*this);
  origins_.resize(nodes.size());
  for (const int id : order()) origins_[id] = nodes[id].op == "Identity" ? origin(nodes[id].input(0)) : TfTensor{id};
}

// A function writes "node:name:1", where the number counts within the output of that name.
TfTensor TfBody::resolve(std::string_view reference, const TfLibrary& library) {
  int index = take_output_index(reference);
  const size_t colon = reference.find(':');
  const auto position = positions_.find(reference.substr(0, colon));
  require(position != positions_.end(), "the node '{}' is read, but is not in the graph", reference.substr(0, colon));
  TfNode& node = nodes[position->second];
  if (colon != std::string_view::npos) index += output_position(node.op, reference.substr(colon + 1), library);
  require(index == 0 || node.op != "Placeholder", "node '{}' ({}) has no output {}", node.name, node.op, index);
  node.output_count = std::max(node.output_count, index + 1);
  return {.node = position->second, .index = index};
}

std::optional<TfTensor> TfBody::find(std::string_view name) const {
  const int index = take_output_index(name);
  const auto position = positions_.find(name);
  if (position == positions_.end()) return std::nullopt;
  return TfTensor{.node = position->second, .index = index};
}

std::string TfBody::name_of(TfTensor tensor) const {
  const std::string_view name = nodes[tensor.node].name;
  return tensor.index == 0 ? std::string(name) : format("{}:{}", name, tensor.index);
}

TfTensor TfBody::origin(TfTensor tensor) const { return tensor.index == 0 ? origins_[tensor.node] : tensor; }

std::vector<int> TfBody::needed(const TfTensors& results, const std::set<TfTensor>& given) const {
  return sort(results, given, false);
}

std::vector<int> TfBody::order() const {
  TfTensors all;
  for (int id = 0; id < std::ssize(nodes); ++id) all.push_back({.node = id});
  return sort(all, {}, true);
}

// Depth first, on a stack of its own: a chain may be far deeper than the call stack.
std::vector<int> TfBody::sort(const TfTensors& results, const std::set<TfTensor>& given, bool with_controls) const {
  std::unordered_map<int, bool> is_done;
  std::vector<std::pair<int, size_t>> path;  // Each node on it, and how many of its edges have been followed.
  const auto enter = [&](TfTensor tensor) {
    if (given.contains(tensor)) return;
    const auto [entry, is_new] = is_done.emplace(tensor.node, false);
    if (is_new) path.emplace_back(tensor.node, 0);
    require(is_new || entry->second, "the graph has a cycle through node '{}'", nodes[tensor.node].name);
  };
  std::vector<int> sorted;
  for (const TfTensor result : results) {
    for (enter(result); !path.empty();) {
      const TfNode& node = nodes[path.back().first];
      const size_t edge = path.back().second++;
      if (edge < node.inputs.size()) {
        enter(node.inputs[edge]);
      } else if (with_controls && edge - node.inputs.size() < node.controls.size()) {
        enter({.node = node.controls[edge - node.inputs.size()]});
      } else {
        sorted.push_back(path.back().first);
        is_done[sorted.back()] = true;
        path.pop_back();
      }
    }
  }
  return sorted;
}

}  // namespace tinfer
