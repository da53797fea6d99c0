#include "loaders/onnx/importer.hpp"

#include <tinfer_onnx.pb.h>

#include <set>
#include <tuple>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/place.hpp"
#include "loaders/elements.hpp"
#include "loaders/onnx/declarations.hpp"
#include "loaders/onnx/node_order.hpp"
#include "loaders/onnx/scope.hpp"
#include "loaders/onnx/translation.hpp"
#include "loaders/skeleton.hpp"
#include "ops/constant.hpp"
#include "ops/registry.hpp"

namespace tinfer {
namespace {

using onnx::AttributeProto;
using onnx::FunctionProto;
using onnx::GraphProto;
using onnx::NodeProto;

constexpr int kMaxAttributes = 1000;

using Opsets = std::map<std::string_view, int64_t>;
using AttributeProtos = std::map<std::string_view, const AttributeProto*>;

// What a node's surroundings tell about it.
struct Surroundings {
  Scope& scope;
  const Opsets& opsets;
  const AttributeProtos* arguments = nullptr;  // Within a function, the attributes of its call.
  std::string prefix;                          // Of the names of nodes: the calls that lead here.
  bool inlined = false;  // Whether the nodes are a function's, whose names for values are not the graph's.
  int depth = 0;

  int deeper() const {
    check_limit(&Limits::nesting, depth + 1, "subgraphs and functions are nested {} deep");
    return depth + 1;
  }
};

Opsets with_imports(Opsets opsets, const auto& imports) {
  for (const auto& opset : imports) opsets[canonical_domain(opset.domain())] = opset.version();
  return opsets;
}

// The node's attributes, with references to those of an enclosing call followed, or dropped if it gave none.
AttributeProtos resolve_attributes(const NodeProto& node, const AttributeProtos* arguments) {
  if (node.attribute_size() > kMaxAttributes) fail(ErrorCode::limit, "it has over {} attributes", kMaxAttributes);
  AttributeProtos resolved;
  for (const AttributeProto& attribute : node.attribute()) {
    const AttributeProto* value = &attribute;
    if (const std::string& reference = attribute.ref_attr_name(); !reference.empty()) {
      require(arguments != nullptr, "the attribute '{}' refers to '{}' outside a function", attribute.name(),
              reference);
      if (!arguments->contains(reference)) continue;
      value = arguments->at(reference);
    }
    require(resolved.emplace(attribute.name(), value).second, "the attribute '{}' is given twice", attribute.name());
  }
  return resolved;
}

// Leaving a trailing output unnamed is the same as leaving it out, except where their number has a meaning.
int count_outputs(const NodeProto& node, bool has_subgraphs) {
  int count = node.output_size();
  if (has_subgraphs || node.op_type() == "Split") return count;
  while (count > 1 && node.output(count - 1).empty()) --count;
  return count;
}

class Importer {
 public:
  Importer(const onnx::ModelProto& model, TensorReader& tensors, const OperatorSet& operators)
      : model_(model), tensors_(tensors), operators_(operators) {
    for (const FunctionProto& function : model.functions()) {
      const bool is_new = functions_.emplace(function_key(function, function.name()), &function).second;
      require(is_new, "the function {} of domain '{}' is defined twice", function.name(), function.domain());
    }
  }

  LoadedModel run() {
    // The first versions of the format had no imports.
    const Opsets implied = model_.ir_version() < 3 ? Opsets{{canonical_domain(""), 1}} : Opsets{};
    LoadedModel loaded;
    Scope scope(loaded.graph);
    import_graph(model_.graph(), {.scope = scope, .opsets = with_imports(implied, model_.opset_import())});
    loaded.unsupported.assign(unsupported_.begin(), unsupported_.end());
    loaded.source_nodes = std::move(source_nodes_);
    return loaded;
  }

 private:
  using FunctionKey = std::tuple<std::string_view, std::string_view, std::string_view>;

  static FunctionKey function_key(const auto& node_or_function, std::string_view name) {
    return {canonical_domain(node_or_function.domain()), name, node_or_function.overload()};
  }

  void import_graph(const GraphProto& proto, const Surroundings& around) {
    Scope& scope = around.scope;
    Graph& graph = scope.graph();
    const auto add_initializer = [&](const std::string& name, OpPtr op) {
      bind(name, Builder(graph, name)(std::move(op)), around);
    };
    for (const auto& tensor : proto.initializer()) add_initializer(tensor.name(), constant(tensor));
    for (const auto& tensor : proto.sparse_initializer()) {
      add_initializer(tensor.values().name(), make_op<Constant>(tensors_.read(tensor)));
    }
    for (const auto& input : proto.input()) {
      // Old exporters list every weight as an input too.
      if (graph.is_fixed(scope.find_local(input.name()))) continue;
      scope.define(input.name(), graph.add_input(input.name(), declarations_.read(input.type())));
    }
    for (const NodeProto* node : ordered_nodes(proto)) import_node(*node, around);
    for (const auto& output : proto.output()) {
      const ValueId value = scope.resolve(output.name());
      require(value != kNoValue, "the output '{}' is an input that was left out", output.name());
      graph.add_output(output.name(), value);
    }
    add_hints(proto.value_info(), scope);
    add_hints(proto.output(), scope);
  }

  void add_hints(const google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>& infos, Scope& scope) {
    for (const auto& info : infos) {
      const ValueId value = scope.find_local(info.name());
      if (scope.graph().producer(value) == nullptr || !info.has_type()) continue;
      scope.graph().edge(value).declared = declarations_.read(info.type());
    }
  }

  static void bind(const std::string& name, ValueId value, const Surroundings& around) {
    if (name.empty()) return;
    if (!around.inlined) {
      require(value != kNoValue, "the output '{}' is an input that was left out", name);
      Graph& graph = around.scope.graph();
      // A node may only pass on a value, as a Sum of one input does. Each name still gets a value of its own.
      if (!graph.edge(value).name.empty()) value = Builder(graph, name)("Identity", {value});
      graph.edge(value).name = name;
    }
    around.scope.define(name, value);
  }

  void import_node(const NodeProto& node, const Surroundings& around) try {
    if (around.arguments != nullptr) {
      check_limit(&Limits::expanded_nodes, ++inlined_nodes_, "the model's functions expand to {} nodes or more");
    }
    ValueIds inputs;
    for (const std::string& name : node.input()) inputs.push_back(name.empty() ? kNoValue : around.scope.resolve(name));
    const Graph& graph = around.scope.graph();
    SourceNode source{.name = name_of(node), .op = node.op_type(), .inputs = inputs, .first = graph.node_count()};
    AttributeProtos attributes = resolve_attributes(node, around.arguments);
    const ValueIds outputs = add_nodes(node, std::move(inputs), std::move(attributes), around);
    for (int index = 0; index < node.output_size(); ++index) {
      if (node.output(index).empty()) continue;
      require(index < outputs.size(), "expected at most {} outputs, got {}", outputs.size(), node.output_size());
      bind(node.output(index), outputs[index], around);
      source.outputs.push_back(around.scope.find_local(node.output(index)));
    }
    source.end = graph.node_count();
    if (!around.inlined) source_nodes_[around.depth == 0 ? nullptr : &graph].push_back(std::move(source));
  } catch (const Error& error) {
    // The whole path to a limit on nesting would bury the message.
    if (error.code() == ErrorCode::limit && around.depth > 0) throw;
    throw error.within(node_place(name_of(node), node.op_type()));
  }

  ValueIds add_nodes(const NodeProto& node, ValueIds inputs, AttributeProtos attributes, const Surroundings& around) {
    if (operators_.contains(node.domain(), node.op_type()))
      return import_custom(node, std::move(inputs), attributes, around);
    const auto function = functions_.find(function_key(node, node.op_type()));
    return function != functions_.end() ? inline_call(node, *function->second, inputs, std::move(attributes), around)
                                        : import_operator(node, std::move(inputs), std::move(attributes), around);
  }

  ValueIds import_custom(const NodeProto& node, ValueIds inputs, const AttributeProtos& protos,
                         const Surroundings& around) {
    require(node.output_size() > 0, "it has no outputs");
    Attributes attributes;
    for (const auto& [name, proto] : protos) attributes.set(name, decode(*proto));
    OpPtr op = operators_.create(node.domain(), node.op_type(), attributes);
    expect_all_read(attributes);
    while (!inputs.empty() && inputs.back() == kNoValue) inputs.pop_back();
    Graph& graph = around.scope.graph();
    const int output_count = count_outputs(node, false);
    return graph.node(graph.add_node(around.prefix + name_of(node), std::move(op), std::move(inputs), output_count))
        .outputs;
  }

  ValueIds inline_call(const NodeProto& call, const FunctionProto& function, const ValueIds& inputs,
                       AttributeProtos arguments, const Surroundings& around) {
    require(inputs.size() <= function.input_size(), "expected at most {} inputs, got {}", function.input_size(),
            inputs.size());
    for (const AttributeProto& fallback : function.attribute_proto()) arguments.emplace(fallback.name(), &fallback);
    Scope scope(around.scope.graph());
    for (int index = 0; index < function.input_size(); ++index) {
      scope.define(function.input(index), index < inputs.size() ? inputs[index] : kNoValue);
    }
    const Opsets opsets = with_imports(around.opsets, function.opset_import());
    const Surroundings inside{.scope = scope,
                              .opsets = opsets,
                              .arguments = &arguments,
                              .prefix = around.prefix + name_of(call) + "/",
                              .inlined = true,
                              .depth = around.deeper()};
    for (const NodeProto* node : ordered_nodes(function)) import_node(*node, inside);
    ValueIds outputs;
    for (const std::string& name : function.output()) outputs.push_back(scope.resolve(name));
    return outputs;
  }

  ValueIds import_operator(const NodeProto& proto, ValueIds inputs, AttributeProtos attributes,
                           const Surroundings& around) {
    const std::string_view domain = canonical_domain(proto.domain());
    const bool standard = domain == "ai.onnx" || domain == "ai.onnx.ml" || domain == "ai.onnx.preview";
    const auto opset = around.opsets.find(domain);
    require(opset != around.opsets.end() || !standard, "the model imports no opset of the domain {}", domain);
    OnnxNode node;
    node.op = standard ? proto.op_type() : format("{}.{}", domain, proto.op_type());
    node.opset = opset == around.opsets.end() ? 1 : opset->second;
    node.inputs = std::move(inputs);
    import_subgraphs(node, attributes, around);
    node.output_count = count_outputs(proto, !node.subgraphs.empty());
    require(node.output_count > 0, "it has no outputs");

    Builder builder(around.scope.graph(), around.prefix + name_of(proto));
    const ValueIds outputs = can_translate(node.op)
                                 ? decode_and_translate(builder, node, attributes)
                                 : builder.add_unsupported(node.op, node.inputs, node.output_count, node.subgraphs);
    if (builder.has_unsupported())
      unsupported_.insert(format("{} ({}, opset {})", proto.op_type(), domain, node.opset));
    return outputs;
  }

  ValueIds decode_and_translate(Builder& builder, OnnxNode& node, const AttributeProtos& attributes) {
    // Some exporters put weights in Constant nodes, and those too stay in the file.
    if (node.op == "Constant" && attributes.size() == 1 && attributes.contains("value") &&
        attributes.at("value")->has_t()) {
      return {builder(constant(attributes.at("value")->t()))};
    }
    for (const auto& [name, attribute] : attributes) node.attributes.set(name, decode(*attribute));
    while (node.subgraphs.empty() && !node.inputs.empty() && node.inputs.back() == kNoValue) node.inputs.pop_back();
    return translate(builder, node);
  }

  // Takes the subgraphs out of `attributes`, and appends what they capture to the node's inputs.
  void import_subgraphs(OnnxNode& node, AttributeProtos& attributes, const Surroundings& around) {
    Captures captures;
    std::vector<Scope> scopes;
    const auto has = [&](std::string_view name) { return attributes.contains(name) && attributes.at(name)->has_g(); };
    for (const std::string_view name : expect_subgraphs(node, has)) {
      const auto attribute = attributes.extract(name);
      const auto graph = std::make_shared<Graph>();
      import_graph(attribute.mapped()->g(), {.scope = scopes.emplace_back(*graph, around.scope, captures),
                                             .opsets = around.opsets,
                                             .arguments = around.arguments,
                                             .prefix = around.prefix,
                                             .depth = around.deeper()});
      node.subgraphs.push_back({.graph = graph});
    }
    if (scopes.empty()) return;
    for (Scope& scope : scopes) scope.add_captured_inputs();
    add_captures(node, captures.values);
  }

  Attribute decode(const AttributeProto& attribute) {
    switch (attribute.type()) {
      case AttributeProto::INT: return int64_t{attribute.i()};
      case AttributeProto::FLOAT: return attribute.f();
      case AttributeProto::STRING: return attribute.s();
      case AttributeProto::TENSOR: return tensors_.read(attribute.t());
      case AttributeProto::SPARSE_TENSOR: return tensors_.read(attribute.sparse_tensor());
      case AttributeProto::INTS: return Ints(attribute.ints().begin(), attribute.ints().end());
      case AttributeProto::FLOATS: return Floats(attribute.floats().begin(), attribute.floats().end());
      case AttributeProto::STRINGS: return Strings(attribute.strings().begin(), attribute.strings().end());
      case AttributeProto::TYPE_PROTO: {  // As its Value::Kind and its DType.
        const Declaration type = declarations_.read(attribute.tp());
        return Ints{static_cast<int64_t>(type.kind), static_cast<int64_t>(type.dtype)};
      }
      default:
        fail(ErrorCode::unsupported, "the attribute '{}' has the type {}, which this operator cannot take",
             attribute.name(), AttributeProto::AttributeType_Name(attribute.type()));
    }
  }

  // Made once, however often a function that holds it is inlined.
  OpPtr constant(const onnx::TensorProto& proto) {
    OpPtr& op = constants_[&proto];
    if (!op && TensorReader::is_unread(proto)) {
      const auto [dtype, shape, read] = tensors_.locate(proto);
      if (packed_bytes(dtype, shape.product()) >= kMinSkippedBytes) op = make_op<StoredConstant>(dtype, shape, read);
    }
    if (!op) op = make_op<Constant>(tensors_.read(proto));
    return op;
  }

  const onnx::ModelProto& model_;
  TensorReader& tensors_;
  const OperatorSet& operators_;
  DeclarationReader declarations_;
  std::map<FunctionKey, const FunctionProto*> functions_;
  std::unordered_map<const onnx::TensorProto*, OpPtr> constants_;
  std::set<std::string> unsupported_;
  SourceNodes source_nodes_;
  int inlined_nodes_ = 0;
};

}  // namespace

LoadedModel import_onnx(const onnx::ModelProto& model, TensorReader& tensors, const OperatorSet& operators) {
  return Importer(model, tensors, operators).run();
}

}  // namespace tinfer
