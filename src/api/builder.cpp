#include "tinfer/builder.hpp"

#include <algorithm>
#include <set>

#include "api/describe_graph.hpp"
#include "api/draft.hpp"
#include "api/model_state.hpp"
#include "api/prepare.hpp"
#include "core/error.hpp"
#include "core/place.hpp"
#include "graph/analysis.hpp"
#include "loaders/onnx/translation.hpp"

namespace tinfer {
namespace {

/// Later than any opset that an old form belongs to.
constexpr int64_t kLatestOpset = INT32_MAX;

/// A part of the draft that is to be a graph of its own.
struct Excerpt {
  ValueIds inputs;
  ValueIds outputs;
  std::vector<NodeId> nodes;
  ValueId first_value = 0;  ///< Earlier values are outside it.
};

std::set<ValueId> read_from_outside(const Graph& graph, const Excerpt& excerpt) {
  std::set<ValueId> values(excerpt.outputs.begin(), excerpt.outputs.end());
  for (const NodeId id : excerpt.nodes) values.insert(graph.node(id).inputs.begin(), graph.node(id).inputs.end());
  std::erase_if(values, [&](ValueId id) { return id == kNoValue || id >= excerpt.first_value; });
  return values;
}

/// What it reads from outside must be among `captures`, or be a weight, which is repeated inside.
Graph extract(const Graph& from, const Excerpt& excerpt, const ValueIds& captures, const Strings& output_names) {
  Graph graph;
  ValueMap copies;
  for (const ValueId id : excerpt.inputs) copies[id] = graph.add_input(from.edge(id).name, from.edge(id).declared);
  for (const ValueId id : captures) copies[id] = graph.add_input(from.edge(id).name, {});
  for (const ValueId id : read_from_outside(from, excerpt)) {
    if (!copies.contains(id)) copy_node(from, from.edge(id).producer, graph, copies);
  }
  for (const NodeId id : excerpt.nodes) copy_node(from, id, graph, copies);
  for (size_t index = 0; index < excerpt.outputs.size(); ++index) {
    graph.add_output(output_names[index], copies.at(excerpt.outputs[index]));
  }
  return graph;
}

ValueIds add_nodes(Graph& graph, const std::string& name, OnnxNode& node, const OperatorSet& operators) {
  const size_t dot = node.op.rfind('.');
  const std::string domain = dot == std::string::npos ? "" : node.op.substr(0, dot);
  const std::string op = domain.empty() ? node.op : node.op.substr(dot + 1);
  if (operators.contains(domain, op)) {
    OpPtr custom = operators.create(domain, op, node.attributes);
    expect_all_read(node.attributes);
    return graph.node(graph.add_node(name, std::move(custom), node.inputs, node.output_count)).outputs;
  }
  if (!can_translate(node.op)) fail(ErrorCode::unsupported, "there is no such operator");
  Builder builder(graph, name);
  return translate(builder, node);
}

/// An operator's rules say nothing at all of an output that it does not have.
void expect_no_surplus(const Graph& graph, const OnnxNode& node, const ValueIds& outputs) {
  const auto is_blank = [&](ValueId id) { return id != kNoValue && graph.fact(id) == Fact(); };
  if (is_blank(outputs[0]) || std::ranges::any_of(node.inputs, is_blank)) return;
  const auto count = std::ranges::find_if(outputs, is_blank) - outputs.begin();
  require(count == std::ssize(outputs), "{}: expected at most {} outputs, got {}", node.op, count, outputs.size());
}

/// A symbol fits any size: the operators that read it tell whether it must be fixed.
bool may_fit(const Fact& given, const Fact& declared) {
  if (given.kind != declared.kind) return false;
  if (given.dtype != declared.dtype && given.dtype != DType::undefined && declared.dtype != DType::undefined) {
    return false;
  }
  return !given.shape || !declared.shape ||
         std::ranges::equal(*given.shape, *declared.shape, [](const Dim& a, const Dim& b) {
           return !a.is_constant() || !b.is_constant() || a.constant() == b.constant();
         });
}

}  // namespace

struct GraphBuilder::State {
  LoadOptions options;
  Draft draft;
  int operators = 0;

  ValueId id_of(Wire wire) const {
    if (!wire) fail(ErrorCode::usage, "the wire is empty");
    if (wire.graph_ == this && draft.is_usable(wire.id_)) return wire.id_;
    fail(ErrorCode::usage, "the wire belongs to another graph, or to a subgraph that has ended");
  }

  Wires wires_of(const ValueIds& ids) const {
    Wires wires;
    for (const ValueId id : ids) wires.push_back(Wire(this, id));
    return wires;
  }

  ValueId add_input(const std::string& name, const Declaration& declared) {
    const auto is_namesake = [&](ValueId id) { return draft.graph().edge(id).name == name; };
    if (name.empty() || std::ranges::any_of(draft.inputs(), is_namesake)) {
      fail(ErrorCode::usage, "each input needs a name of its own, got '{}'", name);
    }
    return draft.add_input(name, declared);
  }

  // Nothing that a body implies is kept, since it may never run.
  Excerpt build_body(const Body& body) {
    const Draft::Attempt attempt(draft, Draft::Attempt::Kind::subgraph);
    Excerpt excerpt{.first_value = attempt.first_value};
    for (const Wire output : body.build()) excerpt.outputs.push_back(id_of(output));
    excerpt.inputs = draft.inputs();
    excerpt.nodes = nodes_for(draft.graph(), excerpt.outputs, attempt.first_node);
    return excerpt;
  }

  void add_subgraphs(OnnxNode& node, const std::vector<Body>& bodies) {
    const Graph& graph = draft.graph();
    const auto named = [&](std::string_view name) { return std::ranges::find(bodies, name, &Body::attribute); };
    const auto names = expect_subgraphs(node, [&](std::string_view name) { return named(name) != bodies.end(); });
    require(names.size() == bodies.size(), "{} has {} of the {} subgraphs that are given", node.op, names.size(),
            bodies.size());
    std::vector<Excerpt> excerpts;
    std::set<ValueId> outside;
    for (const std::string_view name : names) {
      outside.merge(read_from_outside(graph, excerpts.emplace_back(build_body(*named(name)))));
    }
    std::erase_if(outside, [&](ValueId id) { return is_repeatable(graph, id); });
    const ValueIds captures(outside.begin(), outside.end());
    for (const Excerpt& excerpt : excerpts) {
      const Strings unnamed(excerpt.outputs.size());
      node.subgraphs.push_back({.graph = std::make_shared<Graph>(extract(graph, excerpt, captures, unnamed))});
    }
    if (!excerpts.empty()) add_captures(node, captures);
  }

  ValueIds add_operator(OnnxNode& node) {
    Graph& graph = draft.graph();
    Draft::Attempt attempt(draft);
    const std::string name = format("{}_{}", node.op, ++operators);
    ValueIds outputs;
    with_errors_in(node_place(name, node.op), [&] {
      require(node.output_count > 0, "it has no outputs");
      outputs = add_nodes(graph, name, node, options.operators);
      require(node.output_count <= outputs.size(), "expected at most {} outputs, got {}", outputs.size(),
              node.output_count);
    });
    draft.infer(attempt.first_node);
    outputs.resize(node.output_count);
    if (node.subgraphs.empty()) expect_no_surplus(graph, node, outputs);
    for (const ValueId output : outputs) {
      if (output >= attempt.first_value) graph.edge(output).name = name;
    }
    attempt.keep();
    return outputs;
  }

  /// `feed` gives the value for each input of the model.
  Wires add_model(const std::string& path, FunctionRef<ValueIds(const Graph&)> feed) {
    Draft::Attempt attempt(draft);
    ValueIds outputs;
    with_errors_in(path, [&] {
      LoadedModel loaded = load_model(path, {.operators = options.operators});
      if (!loaded.unsupported.empty()) throw unsupported_error(loaded);
      Graph& model = loaded.graph;
      model.remove_unused();
      ValueMap copies;
      for (size_t index = 0; const ValueId id : feed(model)) copies[model.inputs()[index++]] = id;
      for (NodeId id = 0; id < model.node_count(); ++id) {
        if (model.node(id).op) copy_node(model, id, draft.graph(), copies);
      }
      draft.infer(attempt.first_node);
      for (const Graph::Output& output : model.outputs()) outputs.push_back(copies.at(output.value));
    });
    attempt.keep();
    return wires_of(outputs);
  }
};

GraphBuilder::GraphBuilder(LoadOptions options) : state_(new State{.options = std::move(options)}) {}
GraphBuilder::GraphBuilder(GraphBuilder&&) noexcept = default;
GraphBuilder& GraphBuilder::operator=(GraphBuilder&&) noexcept = default;
GraphBuilder::~GraphBuilder() = default;

Wire GraphBuilder::input(const std::string& name, DType dtype, const std::vector<Size>& shape) {
  ValueInfo info{.name = name, .dtype = dtype, .shape = std::vector<Dimension>()};
  for (const Size& size : shape) info.shape->push_back({.text = size.text});
  return input(info);
}

Wire GraphBuilder::input(const ValueInfo& info) {
  Declaration declared{.kind = info.kind, .optional = info.optional, .dtype = info.dtype};
  if (info.shape) {
    auto& shape = declared.shape.emplace();
    for (const auto& [value, text] : *info.shape) {
      shape.push_back(text == "?" ? Declaration::Size() : parse_size(value ? std::to_string(*value) : text));
    }
    if (shape.size() > kMaxRank) fail(ErrorCode::limit, "the rank is {}, expected at most {}", shape.size(), kMaxRank);
  }
  return {state_.get(), state_->add_input(info.name, declared)};
}

Wire GraphBuilder::constant(const Tensor& tensor) {
  if (!tensor.defined()) fail(ErrorCode::usage, "a constant needs a tensor");
  return add("Constant", {}, {{"value", tensor.copy()}});
}

Wire GraphBuilder::add(std::string_view op, const Wires& inputs, const Attributes& attributes) {
  return add(op, inputs, attributes, 1).front();
}

Wires GraphBuilder::add(std::string_view op, const Wires& inputs, const Attributes& attributes, int output_count,
                        const std::vector<Body>& bodies) {
  OnnxNode node{{.op = std::string(op), .output_count = output_count, .attributes = attributes}, kLatestOpset, {}};
  for (const Wire input : inputs) node.inputs.push_back(input ? state_->id_of(input) : kNoValue);
  while (bodies.empty() && !node.inputs.empty() && node.inputs.back() == kNoValue) node.inputs.pop_back();
  state_->add_subgraphs(node, bodies);
  return state_->wires_of(state_->add_operator(node));
}

Wires GraphBuilder::add_model(const std::string& path) {
  return state_->add_model(path, [&](const Graph& model) {
    ValueIds ids;
    for (const ValueId id : model.inputs()) {
      ids.push_back(state_->add_input(model.edge(id).name, model.edge(id).declared));
    }
    return ids;
  });
}

Wires GraphBuilder::add_model(const std::string& path, const Wires& inputs) {
  return state_->add_model(path, [&](const Graph& model) {
    require(inputs.size() == model.inputs().size(), "expected {} inputs, got {}", model.inputs().size(), inputs.size());
    ValueIds ids;
    for (const Wire input : inputs) {
      const Edge& edge = model.edge(model.inputs()[ids.size()]);
      const Fact declared = declared_fact(edge.declared, [](const std::string&) { return Dim(); });
      const Fact given = state_->draft.fact(ids.emplace_back(state_->id_of(input)));
      require(may_fit(given, declared), "input '{}': expected {}, got {}", edge.name, declared, given);
    }
    return ids;
  });
}

Wire GraphBuilder::find(const std::string& name) const {
  const Graph& graph = state_->draft.graph();
  for (ValueId id = 0; id < graph.value_count() && !name.empty(); ++id) {
    if (graph.edge(id).name == name && state_->draft.is_usable(id)) return {state_.get(), id};
  }
  fail(ErrorCode::usage, "there is no tensor named '{}'", name);
}

ValueInfo GraphBuilder::info(Wire wire) const {
  const ValueId id = state_->id_of(wire);
  return describe(state_->draft.graph().edge(id).name, state_->draft.fact(id));
}

Model GraphBuilder::build(const std::vector<std::pair<std::string, Wire>>& outputs) const {
  if (outputs.empty()) fail(ErrorCode::usage, "a model needs at least one output");
  if (state_->draft.in_subgraph()) fail(ErrorCode::usage, "a model cannot be built inside a subgraph");
  Excerpt whole{.inputs = state_->draft.inputs()};
  Strings names;
  for (const auto& [name, wire] : outputs) {
    if (name.empty() || std::ranges::count(names, name) > 0) {
      fail(ErrorCode::usage, "each output needs a name of its own, got '{}'", name);
    }
    names.push_back(name);
    whole.outputs.push_back(state_->id_of(wire));
  }
  const Graph& graph = state_->draft.graph();
  whole.nodes = nodes_for(graph, whole.outputs);
  const auto read = [&] { return LoadedModel{.graph = extract(graph, whole, {}, names)}; };
  return Model(std::make_shared<const Model::State>("", read, state_->options));
}

}  // namespace tinfer
