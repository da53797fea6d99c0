// Choosing a GraphDef's inputs and outputs.
#include "loaders/tensorflow/importer.hpp"

#include <graph_def.pb.h>

#include <algorithm>

#include "core/error.hpp"
#include "graph/analysis.hpp"
#include "inference/symbol_name.hpp"
#include "loaders/tensorflow/inliner.hpp"
#include "loaders/tensorflow/tensors.hpp"

namespace tinfer {
namespace {

struct TfPort {
  std::string name;
  TfTensor tensor;
  Declaration declared;
};
using TfPorts = std::vector<TfPort>;

TfTensors tensors_of(const TfPorts& ports) {
  TfTensors tensors;
  for (const TfPort& port : ports) tensors.push_back(port.tensor);
  return tensors;
}

/// Whether a node that nothing reads is there for its effect or is left over, and so is no result.
bool is_no_result(const TfNode& node) {
  constexpr std::string_view kPrefixes[] = {
      "Apply",   "Assert", "Assign", "Const",      "MergeV2Checkpoints", "NoOp", "Placeholder", "Print", "Resource",
      "Restore", "Save",   "Var",    "Initialize", "LookupTableImport"};
  const std::string_view op = node.def->op();
  const auto starts = [&](std::string_view prefix) { return op.starts_with(prefix); };
  return node.nested || op.empty() || op == "Exit" || op == "Enter" || op.ends_with("Summary") ||
         (std::ranges::any_of(kPrefixes, starts) && !starts("ResourceGather"));
}

/// The nodes that nothing reads. Savers and initialisers have those too, but in a scope, and not fed by any input.
TfPorts find_results(const TfBody& body) {
  std::vector<bool> is_read(body.nodes.size());
  std::vector<bool> is_fed(body.nodes.size());
  for (const int id : body.order()) {
    const TfNode& node = body.nodes[id];
    is_fed[id] = node.op == "Placeholder";
    for (const int control : node.controls) is_read[control] = true;
    for (const TfTensor input : node.inputs) {
      is_read[input.node] = true;
      if (is_fed[input.node]) is_fed[id] = true;
    }
    for (const TfRegion& region : node.regions) {
      for (const TfTensor result : region.results) is_read[result.node] = true;
    }
  }
  TfPorts results;
  for (int id = 0; id < std::ssize(body.nodes); ++id) {
    const TfNode& node = body.nodes[id];
    if (is_read[id] || is_no_result(node) || (!is_fed[id] && node.name.find('/') != std::string_view::npos)) continue;
    for (int index = 0; index < node.output_count; ++index) {
      results.push_back({.name = body.name_of({id, index}), .tensor = {id, index}});
    }
  }
  if (results.empty()) fail(ErrorCode::usage, "found no outputs in this graph; name the tensors to compute");
  return results;
}

/// What analysis found replaces what the file states. A size that is not a plain symbol stays unnamed.
void complete_declaration(Declaration& declared, const Fact& fact) {
  if (fact.dtype != DType::undefined) declared.dtype = fact.dtype;
  if (!fact.shape) return;
  declared.shape.emplace();
  for (const Dim& size : *fact.shape) {
    const std::string text = to_string(size);
    declared.shape->push_back({.value = size.constant(), .name = to_symbol_name(text) == text ? text : ""});
  }
}

/// Only one input's: nothing says that they all have the same batch size. Analysis finds those that must.
void name_batch(Graph& graph) {
  for (const ValueId input : graph.inputs()) {
    auto& shape = graph.edge(input).declared.shape;
    if (graph.use_count(input) == 0 || !shape || shape->empty() || shape->front().value) continue;
    if (shape->front().name.empty()) shape->front().name = "batch";
    return;
  }
}

class GraphDefImporter {
 public:
  GraphDefImporter(const tf::GraphDef& graph, const std::shared_ptr<const File>& file, const GraphDefRequest& request)
      : graph_(graph), file_(file), request_(request), library_(library_of(graph)), body_(graph, library_) {}

  LoadedModel run(const LoadOptions& options) const {
    const TfPorts fetches = choose_fetches(options.outputs);
    if (!options.inputs.empty()) return build(with_needed_feeds(cut_at(options.inputs), fetches), fetches);
    if (!request_.feeds.empty()) return build(with_needed_feeds(resolve(request_.feeds), fetches), fetches);
    LoadedModel model = build(placeholders(), fetches);
    // They are the same whatever the outputs, but labels and the like need not be given.
    for (const ValueId input : model.graph.inputs()) {
      model.graph.edge(input).declared.optional = model.graph.use_count(input) == 0;
    }
    return model;
  }

 private:
  static TfLibrary library_of(const tf::GraphDef& graph) {
    TfLibrary library;
    for (const auto& function : graph.library().function()) {
      const auto [entry, is_new] = library.emplace(function.signature().name(), &function);
      // Graphs that were merged may both hold a function.
      require(is_new || entry->second->SerializeAsString() == function.SerializeAsString(),
              "two different functions are named '{}'", entry->first);
    }
    return library;
  }

  LoadedModel build(const TfPorts& feeds, const TfPorts& fetches) const {
    LoadedModel model;
    ValueIds inputs;
    for (const TfPort& feed : feeds) inputs.push_back(model.graph.add_input(feed.name, feed.declared));
    TfInliner inliner(model, body_, library_, file_, request_);
    const TfCallee all{.body = &body_, .region{.parameters = tensors_of(feeds), .results = tensors_of(fetches)}};
    std::vector<Graph::Output> outputs;
    for (const ValueId value : inliner.call(model.graph, all, inputs)) {
      outputs.push_back({.name = fetches[outputs.size()].name, .value = value});
    }
    inliner.finish(model.graph, outputs);
    name_batch(model.graph);
    model.unsupported = inliner.unsupported();
    return model;
  }

  TfPorts resolve(const std::vector<GraphDefPort>& ports) const {
    TfPorts resolved;
    for (const auto& [name, tensor, declared] : ports) {
      const std::optional<TfTensor> found = body_.find(tensor);
      require(found.has_value(), "'{}' stands for the tensor '{}', which is not in the graph", name, tensor);
      resolved.push_back({.name = name, .tensor = *found, .declared = declared ? *declared : stated_type(*found)});
    }
    return resolved;
  }

  /// The port of that name, or else the tensor.
  std::optional<TfPort> find(const std::string& name, const TfPorts& ports) const {
    if (const auto port = std::ranges::find(ports, name, &TfPort::name); port != ports.end()) return *port;
    const std::optional<TfTensor> tensor = body_.find(name);
    if (!tensor) return std::nullopt;
    return TfPort{.name = name, .tensor = *tensor, .declared = stated_type(*tensor)};
  }

  TfPorts choose_fetches(const Strings& names) const {
    const TfPorts requested = resolve(request_.fetches);
    TfPorts named;
    for (const std::string& name : names) {
      if (auto port = find(name, requested)) named.push_back(*std::move(port));
    }
    if (!names.empty() && named.size() == names.size()) return named;
    // Any other name may be that of a tensor in a function, which the caller can find once that is inlined.
    TfPorts fetches = requested.empty() ? find_results(body_) : requested;
    fetches.insert(fetches.end(), named.begin(), named.end());
    return fetches;
  }

  Declaration stated_type(TfTensor tensor) const {
    const TfNode& node = body_.nodes[tensor.node];
    int dtype = 0;
    for (const std::string_view key : {"T", "dtype", "out_type", "DstT"}) {
      if (const tf::AttrValue* type = node.attribute(key)) dtype = type->type();
    }
    const tf::AttrValue* shape = node.op.starts_with("Placeholder") ? node.attribute("shape") : nullptr;
    constexpr int kFirstWithScalarPlaceholders = 22;  // Until then, no sizes meant any rank.
    const int version = graph_.versions().producer();
    if (shape != nullptr &&
        (shape->shape().dim_size() > 0 || version == 0 || version >= kFirstWithScalarPlaceholders)) {
      // TensorFlow refuses these too. `_output_shapes` is only a hint, so any negative size there is an unknown one.
      for (const auto& dim : shape->shape().dim()) {
        require(dim.size() >= -1, "node '{}' ({}) declares the size {}, expected -1 or more", node.name, node.op,
                dim.size());
      }
      return tensorflow_declaration(dtype, shape->shape());
    }
    const tf::AttrValue* shapes = node.attribute("_output_shapes");
    if (shapes == nullptr || tensor.index >= shapes->list().shape_size()) return {.dtype = tensorflow_dtype(dtype)};
    return tensorflow_declaration(dtype, shapes->list().shape(tensor.index));
  }

  /// The signature's inputs, and then any others.
  TfPorts placeholders() const {
    TfPorts ports = resolve(request_.feeds);
    const TfTensors requested = tensors_of(ports);
    const std::set<TfTensor> listed(requested.begin(), requested.end());
    for (int id = 0; id < std::ssize(body_.nodes); ++id) {
      if (body_.nodes[id].op != "Placeholder" || listed.contains({id})) continue;
      ports.push_back({.name = body_.name_of({id}), .tensor = {id}, .declared = stated_type({id})});
    }
    return ports;
  }

  TfPorts with_needed_feeds(TfPorts feeds, const TfPorts& fetches) const {
    const TfTensors given = tensors_of(feeds);
    const std::vector<int> nodes = body_.needed(tensors_of(fetches), {given.begin(), given.end()});
    const std::set<int> needed(nodes.begin(), nodes.end());
    for (const TfPort& port : placeholders()) {
      if (needed.contains(port.tensor.node)) feeds.push_back(port);
    }
    return feeds;
  }

  TfPorts cut_at(const Strings& names) const {
    TfPorts cuts;
    for (const std::string& name : names) {
      const std::optional<TfPort> cut = find(name, resolve(request_.feeds));
      if (!cut) fail(ErrorCode::usage, "there is no tensor named '{}' outside the graph's functions", name);
      const TfNode& node = body_.nodes[cut->tensor.node];
      if (node.nested) fail(ErrorCode::usage, "'{}' is inside a branch or loop, so it cannot be an input", name);
      if (std::ranges::find(cuts, cut->tensor, &TfPort::tensor) != cuts.end()) {
        fail(ErrorCode::usage, "the input '{}' is named twice", name);
      }
      cuts.push_back(*cut);
      if (!node.op.starts_with("Placeholder")) infer_type(cuts.back());
    }
    return cuts;
  }

  /// What comes before a cut tells its type, as far as it can be loaded: it may be cut off because it cannot.
  void infer_type(TfPort& cut) const {
    LoadedModel before;
    try {
      before = build(with_needed_feeds({}, {cut}), {cut});
    } catch (const Error&) {
      return;
    }
    analyze(before.graph);
    complete_declaration(cut.declared, before.graph.fact(before.graph.outputs()[0].value));
  }

  const tf::GraphDef& graph_;
  const std::shared_ptr<const File>& file_;
  const GraphDefRequest& request_;
  const TfLibrary library_;
  const TfBody body_;
};

}  // namespace

LoadedModel import_graph_def(const tf::GraphDef& graph, const std::shared_ptr<const File>& file,
                             const GraphDefRequest& request, const LoadOptions& options) {
  return GraphDefImporter(graph, file, request).run(options);
}

LoadedModel load_frozen_graph(const std::shared_ptr<const File>& file, const LoadOptions& options) {
  google::protobuf::Arena arena;
  tf::GraphDef& graph = *tf::GraphDef::default_instance().New(&arena);
  try {
    require(graph.ParseFromString(read_skeleton(*file, "GraphDef", graph_def_routes())), "a message is malformed");
  } catch (const Error& error) {
    throw error.within("this TensorFlow graph is truncated or damaged");
  }
  LoadedModel model = import_graph_def(graph, file, {}, options);
  model.metadata = {{"format", format("TensorFlow GraphDef (version {})", graph.versions().producer())}};
  return model;
}

}  // namespace tinfer
