#include "loaders/tflite/importer.hpp"

#include <set>
#include <utility>

#include "core/limits.hpp"
#include "core/place.hpp"
#include "loaders/signatures.hpp"
#include "loaders/tensorflow/translation.hpp"
#include "loaders/tflite/loop.hpp"
#include "loaders/tflite/operators.hpp"

namespace tinfer {
namespace {

using enum tflite::Builtin;
using TensorNames = std::map<int64_t, std::string>;

/// Where operators go.
struct TfLiteSite {
  Graph& graph;
  /// The names that the graph's values have taken. Null in a subgraph that is inlined, whose values get none.
  std::set<std::string>* names = nullptr;
  int depth = 0;

  int deeper() const {
    check_limit(&Limits::nesting, depth + 1, "subgraphs are nested {} deep");
    return depth + 1;
  }

  /// Tensors may have no name, or the same one.
  std::string claim(std::string name, int64_t tensor) const {
    if (name.empty()) name = format("tensor_{}", tensor);
    while (!names->insert(name).second) name += format("_{}", names->size());
    return name;
  }

  ValueId named(ValueId value, const std::string& name) const {
    if (graph.edge(value).name == name) return value;
    if (!graph.edge(value).name.empty()) value = Builder(graph, name)("Identity", {value});
    graph.edge(value).name = name;
    return value;
  }
};

/// The shapes of other tensors are only hints.
Declaration declaration_of_input(const tflite::Tensor& tensor) {
  for (const auto* sizes : {tensor.shape(), tensor.shape_signature()}) {
    for (const int32_t size : or_empty(sizes)) {
      require(size >= -1, "the tensor '{}' declares the size {}, expected -1 or more", text_of(tensor.name()), size);
    }
  }
  return declaration_of_tensor(tensor);
}

class TfLiteImporter {
 public:
  explicit TfLiteImporter(const std::shared_ptr<const File>& file) : file_(file) {}

  LoadedModel run(const std::string& wanted_signature) {
    loaded_.metadata["format"] = "TFLite";
    const std::string_view description = text_of(file_.model().description());
    if (!description.empty()) loaded_.metadata["description"] = description;
    const tflite::Signature& signature = or_empty(find_signature(wanted_signature));
    import_main(file_.subgraph(signature.subgraph()), signature);
    loaded_.unsupported.assign(unsupported_.begin(), unsupported_.end());
    return std::move(loaded_);
  }

 private:
  using VariableKey = std::pair<std::string_view, std::string_view>;

  std::string text(const flatbuffers::String* stored) {
    file_.charge(4 * uint64_t{or_empty(stored).size()});
    return std::string(text_of(stored));
  }

  const tflite::Signature* find_signature(const std::string& wanted) {
    Strings keys;
    for (const auto* signature : or_empty(file_.model().signatures())) keys.push_back(text(signature->key()));
    if (keys.empty() && wanted.empty()) return nullptr;
    const size_t chosen = choose_signature(keys, wanted);
    loaded_.metadata["signature"] = keys[chosen];
    loaded_.metadata["signatures"] = join(keys, ", ");
    return file_.model().signatures()->Get(chosen);
  }

  /// The names of some inputs or outputs: the signature's if it has them.
  Strings port_names(const Ints& tensors, const auto* ports, const TfLiteScope& scope, const TfLiteSite& site) {
    std::multimap<int64_t, std::string> given;
    for (const tflite::NamedTensor* port : or_empty(ports)) given.emplace(port->tensor(), text(port->name()));
    Strings names;
    for (const int64_t tensor : tensors) {
      const auto port = given.extract(tensor);
      names.push_back(site.claim(port ? port.mapped() : text(scope.tensor(tensor).name()), tensor));
      describe_quantization(names.back(), scope.tensor(tensor));
    }
    return names;
  }

  void describe_quantization(const std::string& name, const tflite::Tensor& tensor) {
    if (!is_quantized(tensor) || tensor.quantization()->scales()->size() != 1) return;
    const Tensor zeros = zero_points_of_tensor(tensor);
    loaded_.metadata[name + ".scale"] = format("{}", tensor.quantization()->scales()->Get(0));
    loaded_.metadata[name + ".zero_point"] = format("{}", zeros.item<int64_t>());
  }

  void import_main(const tflite::Subgraph& subgraph, const tflite::Signature& signature) {
    std::set<std::string> names;
    const TfLiteSite site{.graph = loaded_.graph, .names = &names};
    TfLiteScope scope(file_, subgraph);
    const Ints inputs = file_.indices(subgraph.inputs());
    const Ints outputs = file_.indices(subgraph.outputs());
    require(!outputs.empty(), "the model has no outputs");
    const Strings input_names = port_names(inputs, signature.inputs(), scope, site);
    const Strings output_names = port_names(outputs, signature.outputs(), scope, site);
    bool has_batch = false;
    for (size_t index = 0; index < inputs.size(); ++index) {
      require(!scope.is_defined(inputs[index]), "tensor {} is listed twice as an input", inputs[index]);
      Declaration declared = declaration_of_input(scope.tensor(inputs[index]));
      // Nothing says that the inputs have the same batch size. Analysis finds those that must.
      auto& shape = declared.shape.value();
      if (!shape.empty() && !shape[0].value && !std::exchange(has_batch, true)) shape[0].name = "batch";
      scope.define(inputs[index], site.graph.add_input(input_names[index], std::move(declared)));
    }
    TensorNames reserved;
    for (size_t index = 0; index < outputs.size(); ++index) reserved.emplace(outputs[index], output_names[index]);
    import_operators(subgraph, scope, site, reserved);
    for (size_t index = 0; index < outputs.size(); ++index) {
      Builder b(site.graph, output_names[index]);
      site.graph.add_output(output_names[index], site.named(scope.stored(b, outputs[index]), output_names[index]));
    }
  }

  /// Adds the operators of a subgraph, and returns its results.
  ValueIds call(int64_t index, const ValueIds& arguments, const TfLiteSite& site) {
    const tflite::Subgraph& subgraph = file_.subgraph(index);
    TfLiteScope scope(file_, subgraph);
    const Ints inputs = file_.indices(subgraph.inputs());
    require(inputs.size() == arguments.size(), "subgraph {} takes {} inputs, but is given {}", index, inputs.size(),
            arguments.size());
    for (size_t input = 0; input < inputs.size(); ++input) scope.define(inputs[input], arguments[input]);
    import_operators(subgraph, scope, site, {});
    ValueIds results;
    for (const int64_t output : file_.indices(subgraph.outputs())) {
      Builder b(site.graph, text(scope.tensor(output).name()));
      results.push_back(scope.stored(b, output));
    }
    return results;
  }

  void import_operators(const tflite::Subgraph& subgraph, TfLiteScope& scope, const TfLiteSite& site,
                        const TensorNames& reserved) {
    int position = 0;
    for (const tflite::Operator* op : or_empty(subgraph.operators())) {
      SourceNode source{.name = format("#{}", position++), .op = operator_name(*op)};
      try {
        const Ints outputs = file_.indices(op->outputs());
        source.name = outputs.empty() ? source.op : text(scope.tensor(outputs[0]).name());
        Builder b(site.graph, source.name);
        import_operator({.b = b, .scope = scope, .op = *op, .inputs = file_.indices(op->inputs()), .outputs = outputs},
                        site, reserved, source);
      } catch (const Error& error) {
        // The whole path to a limit on nesting would bury the message.
        if (error.code() == ErrorCode::limit && site.depth > 0) throw;
        throw error.within(node_place(source.name, source.op));
      }
      if (site.names == nullptr || source.outputs.empty()) continue;
      loaded_.source_nodes[site.depth == 0 ? nullptr : &site.graph].push_back(std::move(source));
    }
  }

  void import_operator(const TfLiteNode& node, const TfLiteSite& site, const TensorNames& reserved,
                       SourceNode& source) {
    for (const int64_t input : node.inputs) {
      source.inputs.push_back(input < 0 ? kNoValue : operand(node.scope, input, site));
    }
    source.first = site.graph.node_count();
    auto outputs = translate(node, source.inputs, site);
    if (!outputs || node.b.has_unsupported()) unsupported_.insert(source.op + " (TFLite)");
    if (!outputs && !node.outputs.empty()) {
      outputs = node.b.add_unsupported(source.op, source.inputs, static_cast<int>(node.outputs.size()), {});
    }
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      require(index < outputs->size(), "expected at most {} outputs, got {}", outputs->size(), node.outputs.size());
      const int64_t tensor = node.outputs[index];
      const std::string name = text(node.scope.tensor(tensor).name());
      require(!node.scope.is_defined(tensor), "the tensor '{}' already has a value", name);
      ValueId value = (*outputs)[index];
      if (site.names != nullptr) {
        value = site.named(value, reserved.contains(tensor) ? reserved.at(tensor) : site.claim(name, tensor));
      }
      node.scope.define(tensor, value);
      source.outputs.push_back(value);
    }
    source.end = site.graph.node_count();
  }

  /// A constant gets the name of its tensor.
  ValueId operand(TfLiteScope& scope, int64_t tensor, const TfLiteSite& site) {
    const bool is_new = !scope.is_defined(tensor);
    const std::string name = is_new ? text(scope.tensor(tensor).name()) : "";
    Builder b(site.graph, name);
    const ValueId value = scope.stored(b, tensor);
    return is_new && site.names != nullptr ? site.named(value, site.claim(name, tensor)) : value;
  }

  std::string operator_name(const tflite::Operator& op) {
    const tflite::Builtin builtin = file_.builtin(op);
    const std::string name = builtin == CUSTOM ? text(file_.code(op).custom_name()) : tflite::EnumNameBuiltin(builtin);
    return name.empty() ? format("builtin {}", static_cast<int>(builtin)) : name;
  }

  std::optional<ValueIds> translate(const TfLiteNode& node, const ValueIds& inputs, const TfLiteSite& site) {
    const tflite::Builtin builtin = file_.builtin(node.op);
    if (builtin == CALL_ONCE) return initialize_variables(node);
    if (node.outputs.empty()) return std::nullopt;
    if (builtin == CUSTOM && text_of(file_.code(node.op).custom_name()).starts_with("Flex")) {
      file_.charge(16 * uint64_t{or_empty(node.op.custom_options()).size()});
      return translate_flex(node);
    }
    if (builtin == VAR_HANDLE) return variable(node);
    if (builtin != IF && builtin != WHILE && builtin != STABLEHLO_COMPOSITE) return translate_builtin(builtin, node);
    for (size_t index = 0; index < inputs.size(); ++index) node.input(index);
    if (builtin == IF) return add_branch(node, inputs, site);
    if (builtin == WHILE) return add_loop(node, inputs, site);
    return call(or_empty(node.op.more_options_as_Composite()).decomposition(), inputs,
                {.graph = site.graph, .depth = site.deeper()});
  }

  /// `build` gets the inputs of the new graph, and returns its outputs.
  static Subgraph make_subgraph(size_t input_count, const TfLiteSite& outside,
                                FunctionRef<ValueIds(const ValueIds&, const TfLiteSite&)> build) {
    const auto graph = std::make_shared<Graph>();
    std::set<std::string> names;
    const TfLiteSite site{.graph = *graph, .names = &names, .depth = outside.deeper()};
    ValueIds inputs;
    while (inputs.size() < input_count) inputs.push_back(graph->add_input(site.claim("", std::ssize(inputs)), {}));
    for (const ValueId value : build(inputs, site)) graph->add_output(graph->edge(value).name, value);
    return {.graph = graph};
  }

  ValueIds add_branch(const TfLiteNode& node, const ValueIds& inputs, const TfLiteSite& site) {
    node.input(0);
    const auto& options = or_empty(node.op.options_as_If());
    std::vector<Subgraph> branches;
    for (const int index : {options.first(), options.second()}) {
      branches.push_back(make_subgraph(inputs.size() - 1, site, [&](const ValueIds& arguments, const TfLiteSite& in) {
        return call(index, arguments, in);
      }));
    }
    return node.b.add("If", inputs, {{"captures", std::ssize(inputs) - 1}}, static_cast<int>(node.outputs.size()),
                      std::move(branches));
  }

  ValueIds add_loop(const TfLiteNode& node, ValueIds inputs, const TfLiteSite& site) {
    const auto& options = or_empty(node.op.options_as_While());
    const size_t count = inputs.size();
    require(count > 0, "it has no inputs");
    const TfLiteLoop loop(file_, file_.subgraph(options.first()), file_.subgraph(options.second()), count);
    const ValueId trips = count_trips(node.b, loop, inputs);
    const auto condition = [&](const ValueIds& state, const TfLiteSite& in) {
      Builder b(in.graph, "condition");
      return b("Reshape", {call(options.first(), state, {.graph = in.graph, .depth = in.deeper()})[0], b.ints({})});
    };
    const Subgraph body = make_subgraph(count + 2, site, [&](const ValueIds& arguments, const TfLiteSite& in) {
      ValueIds state = call(options.second(), {arguments.begin() + 2, arguments.end()}, in);
      for (size_t index = 0; index < count; ++index) {
        if (loop.rejoins(index))
          state[index] = Builder(in.graph, "list").reshape_like(state[index], arguments[index + 2]);
      }
      state.insert(state.begin(), trips == kNoValue ? condition(state, in) : arguments[1]);
      return state;
    });
    inputs.insert(inputs.begin(), {trips, trips == kNoValue ? condition(inputs, site) : kNoValue});
    return node.b.add("Loop", inputs, {}, static_cast<int>(count), {body});
  }

  /// kNoValue if only the condition can tell.
  static ValueId count_trips(Builder& b, const TfLiteLoop& loop, const ValueIds& inputs) {
    ValueIds counts;
    for (const auto& [variable, constant_limit, limit_variable] : loop.counters()) {
      const ValueId limit = constant_limit ? b(constant_limit) : inputs[limit_variable];
      counts.push_back(b("Sub", {as_int64(b, limit), as_int64(b, inputs[variable])}));
    }
    return counts.empty() ? kNoValue : counts.size() == 1 ? counts[0] : b("Min", counts);
  }

  static VariableKey variable_key(const tflite::Operator& op) {
    const auto& options = or_empty(op.options_as_Variable());
    return {text_of(options.container()), text_of(options.name())};
  }

  /// Variables that get a constant once, and are then only read, are weights like any other.
  std::optional<ValueIds> initialize_variables(const TfLiteNode& node) {
    const tflite::Subgraph& subgraph = file_.subgraph(or_empty(node.op.options_as_CallOnce()).first());
    std::map<int64_t, VariableKey> handles;
    for (const tflite::Operator* op : or_empty(subgraph.operators())) {
      const Ints inputs = file_.indices(op->inputs());
      const Ints outputs = file_.indices(op->outputs());
      if (file_.builtin(*op) == VAR_HANDLE && outputs.size() == 1) {
        handles[outputs[0]] = variable_key(*op);
      } else if (file_.builtin(*op) == ASSIGN_VARIABLE && inputs.size() == 2 && handles.contains(inputs[0])) {
        variables_[handles[inputs[0]]] = file_.constant(item_at(subgraph.tensors(), inputs[1], "tensor"));
      } else {
        return std::nullopt;
      }
    }
    return ValueIds();
  }

  /// The value stands in for the handle.
  std::optional<ValueIds> variable(const TfLiteNode& node) {
    const OpPtr& value = variables_[variable_key(node.op)];
    return value ? std::optional(ValueIds{node.b(value)}) : std::nullopt;
  }

  TfLiteFile file_;
  LoadedModel loaded_;
  std::map<VariableKey, OpPtr> variables_;
  std::set<std::string> unsupported_;
};

}  // namespace

LoadedModel load_tflite_model(const std::shared_ptr<const File>& file, const LoadOptions& options) {
  return TfLiteImporter(file).run(options.signature);
}

}  // namespace tinfer
