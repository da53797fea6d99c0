#include "loaders/tensorflow/inliner.hpp"

#include <graph_def.pb.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/place.hpp"
#include "loaders/tensorflow/tensors.hpp"
#include "loaders/tensorflow/translation.hpp"

namespace tinfer {
namespace {

constexpr size_t kWorkPerNode = 4;     // A node counts as one, and so does each of its inputs and outputs.
constexpr size_t kBytesPerNode = 128;  // So many bytes of names and attributes count as one more.

bool is_among(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, op) != ops.end();
}

/// References to the attributes of the enclosing call are followed, or dropped if it gave none.
TfAttributes resolve_placeholders(const google::protobuf::RepeatedPtrField<tf::AttrEntry>& entries,
                                  const TfAttributes& of_call) {
  TfAttributes resolved;
  for (const tf::AttrEntry& entry : entries) {
    if (entry.key().starts_with('_')) continue;  // Hints to TensorFlow's own runtime.
    if (!entry.value().has_placeholder()) {
      resolved.emplace(entry.key(), &entry.value());
    } else if (const auto given = of_call.find(entry.value().placeholder()); given != of_call.end()) {
      resolved.emplace(entry.key(), given->second);
    }
  }
  return resolved;
}

const tf::AttrValue& expect_attribute(const TfAttributes& attributes, std::string_view key) {
  require(attributes.contains(key), "the attribute '{}' is missing", key);
  return *attributes.at(key);
}

Attribute decode_list(const tf::AttrValue::ListValue& list) {
  if (!list.s().empty()) return Strings(list.s().begin(), list.s().end());
  if (!list.f().empty()) return Floats(list.f().begin(), list.f().end());
  Ints values(list.i().begin(), list.i().end());
  values.insert(values.end(), list.b().begin(), list.b().end());
  for (const int type : list.type()) values.push_back(static_cast<int64_t>(tensorflow_dtype(type)));
  return values;
}

/// A shape becomes its sizes. What no translation can use is left out.
std::optional<Attribute> decode_attribute(const tf::AttrValue& value) {
  switch (value.value_case()) {
    case tf::AttrValue::kS: return value.s();
    case tf::AttrValue::kI: return int64_t{value.i()};
    case tf::AttrValue::kF: return value.f();
    case tf::AttrValue::kB: return int64_t{value.b()};
    case tf::AttrValue::kType: return static_cast<int64_t>(tensorflow_dtype(value.type()));
    case tf::AttrValue::kList: return decode_list(value.list());
    case tf::AttrValue::kShape: {
      if (value.shape().unknown_rank()) return std::nullopt;
      const Shape shape = tensorflow_shape(value.shape());
      return Ints(shape.begin(), shape.end());
    }
    default: return std::nullopt;
  }
}

ValueIds translate_node(Builder& b, const TfNode& node, const TfAttributes& attributes, const ValueIds& inputs) {
  TensorFlowNode decoded{.op = std::string(node.op), .inputs = inputs, .output_count = node.output_count};
  for (const auto& [name, value] : attributes) {
    if (auto attribute = decode_attribute(*value)) decoded.attributes.set(name, *std::move(attribute));
  }
  if (node.op == "ResourceGather") {
    decoded.op = "GatherV2";
    decoded.inputs.push_back(b.constant(Tensor::scalar(decoded.attributes.get<int64_t>("batch_dims", 0))));
  }
  if (node.op == "ResourceGatherNd") decoded.op = "GatherNd";
  if (node.op == "VariableShape") decoded.op = "Shape";
  return translate_tensorflow(b, decoded);
}

/// Writes are reached only by control edges, which are otherwise ignored. That is right unless a read follows one.
void expect_no_write_before(const TfBody& body, const TfNode& read) {
  for (const int control : read.controls) {
    const std::string_view op = body.nodes[control].op;
    if (op.starts_with("Assign") || op.starts_with("ResourceScatter") || op == "ResourceStridedSliceAssign") {
      fail(ErrorCode::unsupported, "of a variable that {} has changed", op);
    }
  }
}

}  // namespace

ValueIds translate_node_def(Builder& b, const tf::NodeDef& definition, const ValueIds& inputs, int output_count) {
  TfNode node;
  node.op = definition.op();
  node.output_count = output_count;
  return translate_node(b, node, resolve_placeholders(definition.attr(), {}), inputs);
}

ValueIds TfInliner::nest(FunctionRef<ValueIds()> add) {
  check_limit(&Limits::nesting, ++depth_, "functions, branches and loops are nested {} deep");
  ValueIds results = add();
  --depth_;
  return results;
}

ValueIds TfInliner::call(Graph& graph, const TfCallee& callee, const ValueIds& arguments) {
  return nest([&] { return add_region(graph, callee, arguments); });
}

ValueIds TfInliner::add_region(Graph& graph, const TfCallee& callee, const ValueIds& arguments) {
  const auto& [parameters, results] = callee.region;
  require(arguments.size() == parameters.size(), "expected {} arguments, got {}", parameters.size(), arguments.size());
  spend(1 + parameters.size() + results.size());
  std::map<TfTensor, ValueId> values;
  for (size_t index = 0; index < parameters.size(); ++index) values.emplace(parameters[index], arguments[index]);
  const auto values_of = [&](const TfTensors& tensors) {
    ValueIds found;
    for (const TfTensor tensor : tensors) {
      const auto value = values.find(tensor);
      require(value != values.end() && value->second != kNoValue, "node '{}' ({}) has no output {}",
              callee.body->nodes[tensor.node].name, callee.body->nodes[tensor.node].op, tensor.index);
      found.push_back(value->second);
    }
    return found;
  };
  for (const int id : callee.body->needed(results, {parameters.begin(), parameters.end()})) {
    int index = 0;
    for (const ValueId output : add_node(graph, callee, id, values_of(callee.body->nodes[id].inputs))) {
      values.emplace(TfTensor{.node = id, .index = index++}, output);
    }
  }
  return values_of(results);
}

ValueIds TfInliner::add_node(Graph& graph, const TfCallee& around, int id, const ValueIds& inputs) try {
  const TfNode& node = around.body->nodes[id];
  const size_t bytes = node.name.size() * node.output_count + (node.op == "Const" ? 0 : node.def->ByteSizeLong());
  spend(1 + inputs.size() + node.output_count + bytes / kBytesPerNode);
  SourceNode source{
      .name = std::string(node.name), .op = std::string(node.op), .inputs = inputs, .first = graph.node_count()};
  ValueIds outputs = expand(graph, around, node, inputs);
  for (int index = 0; index < std::ssize(outputs); ++index) {
    ValueId& value = outputs[index];
    if (value == kNoValue) continue;
    // A node may only pass on a value. Each name still gets a value of its own.
    if (!graph.edge(value).name.empty()) value = Builder(graph, source.name)("Identity", {value});
    graph.edge(value).name = unique_name(*around.body, {.node = id, .index = index});
    source.outputs.push_back(value);
  }
  // The nodes that a call inlined are listed on their own, and a constant as a weight.
  std::vector<SourceNode>& sources = sources_of(graph);
  if (!sources.empty()) source.first = std::max(source.first, sources.back().end);
  source.end = graph.node_count();
  if (!inputs.empty()) sources.push_back(std::move(source));
  return outputs;
} catch (const Error& error) {
  const TfNode& node = around.body->nodes[id];
  // The whole path to a limit on nesting would bury the message.
  if (error.code() == ErrorCode::limit && node.op != "Const") throw;
  throw error.within(node_place(node.name, node.op));
}

ValueIds TfInliner::expand(Graph& graph, const TfCallee& around, const TfNode& node, const ValueIds& inputs) {
  const std::string name(node.name);
  const TfAttributes attributes = resolve_placeholders(node.def->attr(), around.attributes);
  const auto named = [&](std::initializer_list<std::string_view> keys) {
    return callees(around, node, attributes, keys);
  };
  if (library_.contains(node.op)) return call(graph, function(node.op, attributes), inputs);
  if (is_among(node.op, {"PartitionedCall", "StatefulPartitionedCall"})) return call(graph, named({"f"})[0], inputs);
  if (is_among(node.op, {"If", "StatelessIf"})) {
    return add_tensorflow_if(*this, graph, name, named({"then_branch", "else_branch"}), inputs);
  }
  if (is_among(node.op, {"Case", "StatelessCase"})) {
    return add_tensorflow_case(*this, graph, name, named({"branches"}), inputs);
  }
  if (is_among(node.op, {"While", "StatelessWhile"})) {
    const std::vector<TfCallee> parts = named({"cond", "body"});
    return add_tensorflow_while(*this, graph, name, parts[0], parts[1], inputs);
  }
  require(node.op != TfNode::kParameter, "it has a value only inside its loop");
  if (is_among(node.op, {"Identity", "IdentityN", "PlaceholderWithDefault"})) return inputs;
  // By now its branch is the one that runs.
  if (is_among(node.op, {"Switch", "_SwitchN"}) && !inputs.empty()) return ValueIds(node.output_count, inputs[0]);
  return add_operator(graph, *around.body, node, attributes, inputs);
}

// Whatever is unsupported about an operator is put off, to be listed with the rest if the outputs turn out to need it.
ValueIds TfInliner::add_operator(Graph& graph, const TfBody& body, const TfNode& node, const TfAttributes& attributes,
                                 const ValueIds& inputs) {
  Builder b(graph, std::string(node.name));
  const NodeId first = graph.node_count();
  std::string description(node.op);
  ValueIds outputs;
  try {
    if (is_among(node.op, {"Const", "VarHandleOp", "VariableV2", "Variable"})) return {b(constant(node, attributes))};
    if (is_among(node.op, {"ReadVariableOp", "ResourceGather", "ResourceGatherNd"})) expect_no_write_before(body, node);
    outputs = node.op == "ReadVariableOp" ? inputs : translate_node(b, node, attributes, inputs);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    description += format(" ({})", error.what());
    outputs = b.add_unsupported(node.op, inputs, node.output_count, {});
  }
  for (NodeId id = first; b.has_unsupported() && id < graph.node_count(); ++id) {
    if (!graph.node(id).op->has_rules()) unsupported_.emplace(graph.node(id).op, description);
  }
  return outputs;
}

OpPtr TfInliner::constant(const TfNode& node, const TfAttributes& attributes) {
  if (node.op == "Const") {
    const tf::TensorProto& tensor = expect_attribute(attributes, "value").tensor();
    OpPtr& op = constants_[&tensor];
    if (!op) op = tensorflow_constant(tensor, file_);
    return op;
  }
  require(request_.variable != nullptr,
          "the graph is not frozen, so its variables have no values; load its SavedModel instead, or freeze it with "
          "`tf.compat.v1.graph_util.convert_variables_to_constants(session, graph_def, outputs)`");
  OpPtr& op = constants_[node.def];
  if (!op) op = request_.variable(*node.def);
  return op;
}

std::vector<TfCallee> TfInliner::callees(const TfCallee& around, const TfNode& node, const TfAttributes& attributes,
                                         std::initializer_list<std::string_view> keys) {
  std::vector<TfCallee> found;
  for (const TfRegion& region : node.regions) found.push_back({around.body, region, around.attributes});
  if (!found.empty()) return found;
  const auto add = [&](const tf::NameAttrList& named) {
    found.push_back(function(named.name(), resolve_placeholders(named.attr(), around.attributes)));
  };
  for (const std::string_view key : keys) {
    const tf::AttrValue& value = expect_attribute(attributes, key);
    if (value.list().func().empty()) add(value.func());
    for (const tf::NameAttrList& named : value.list().func()) add(named);
  }
  return found;
}

TfCallee TfInliner::function(std::string_view name, TfAttributes attributes) {
  const auto definition = library_.find(name);
  require(definition != library_.end(), "the function '{}' is not in the graph's library", name);
  const TfBody& body = functions_.try_emplace(name, *definition->second, library_).first->second;
  spend(1 + attributes.size() + body.whole.parameters.size() + body.whole.results.size());
  return {.body = &body, .region = body.whole, .attributes = std::move(attributes)};
}

// A tensor keeps the name that it has in its function, if that is free. TensorFlow's own names have no '@'.
std::string TfInliner::unique_name(const TfBody& body, TfTensor tensor) {
  const std::string name = body.name_of(tensor);
  const bool is_reserved = &body != &top_ && top_.find(name).has_value();
  const int repeats = name_counts_[is_reserved ? name + '@' : name]++ + static_cast<int>(is_reserved);
  return repeats == 0 ? name : format("{}@{}", name, repeats);
}

std::vector<SourceNode>& TfInliner::sources_of(const Graph& graph) {
  return model_.source_nodes[&graph == &model_.graph ? nullptr : &graph];
}

void TfInliner::spend(size_t work) {
  work_ += work;
  check_limit(&Limits::expanded_nodes, work_ / kWorkPerNode, "the model expands to {} nodes or more");
}

std::shared_ptr<Graph> TfInliner::new_subgraph() { return subgraphs_.emplace_back(std::make_shared<Graph>()); }

void TfInliner::finish(Graph& graph, const std::vector<Graph::Output>& outputs) {
  graph.set_outputs(outputs);
  graph.remove_unused();
  const auto is_removed = [&](ValueId value) {
    const NodeId producer = graph.edge(value).producer;
    return producer != kNoNode && !graph.node(producer).op;
  };
  for (SourceNode& source : sources_of(graph)) {
    std::erase_if(source.inputs, is_removed);
    std::erase_if(source.outputs, is_removed);
  }
  for (ValueId value = 0; value < graph.value_count(); ++value) {
    if (is_removed(value)) graph.edge(value).name.clear();
  }
}

Strings TfInliner::unsupported() const {
  std::set<std::string> found;
  for (std::vector<const Graph*> pending{&model_.graph}; !pending.empty() && !unsupported_.empty();) {
    const Graph& graph = *pending.back();
    pending.pop_back();
    for (const NodeId id : graph.order()) {
      const Node& node = graph.node(id);
      if (const auto entry = unsupported_.find(node.op); entry != unsupported_.end()) found.insert(entry->second);
      for (const Subgraph& subgraph : node.subgraphs) pending.push_back(subgraph.graph.get());
    }
  }
  return {found.begin(), found.end()};
}

}  // namespace tinfer
