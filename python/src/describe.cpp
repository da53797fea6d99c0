#include "describe.hpp"

#include "tinfer/text.hpp"

namespace tinfer::python {
namespace {

template <class... Fields>
nb::object make(const char* type, const Fields&... fields) {
  return nb::module_::import_("tinfer._descriptions").attr(type)(fields...);
}

template <class T>
nb::object list_of(const std::vector<T>& items, const auto& convert) {
  nb::list list;
  for (const T& item : items) list.append(convert(item));
  return list;
}

template <class T>
nb::object list_of(const std::optional<std::vector<T>>& items, const auto& convert) {
  return items ? list_of(*items, convert) : nb::none();
}

nb::dict dict_of(const std::map<std::string, std::string>& entries) {
  nb::dict dict;
  for (const auto& [key, value] : entries) dict[to_str(key)] = to_str(value);
  return dict;
}

nb::object dimension(const Dimension& size) {
  if (size.value) return nb::int_(*size.value);
  if (size.text.empty() || size.text == "?") return nb::none();
  return to_str(size.text);
}

nb::object value_info(const ValueInfo& info) {
  const nb::object dtype = info.dtype == DType::undefined ? nb::none() : nb::object(to_str(to_string(info.dtype)));
  return make("ValueInfo", to_str(info.name), dtype, list_of(info.shape, dimension), to_str(to_string(info.kind)),
              info.optional);
}

nb::object graph_info(const GraphInfo& graph) {
  const nb::object values = list_of(graph.values, value_info);
  const auto value = [&](int position) { return position < 0 ? nb::none() : nb::object(values[position]); };
  const auto node_info = [&](const NodeInfo& node) {
    return make("NodeInfo", to_str(node.name), to_str(node.op), to_str(node.details), list_of(node.inputs, value),
                list_of(node.outputs, value), list_of(node.subgraphs, graph_info), node.constant, node.parameters,
                dimension(node.flops));
  };
  return make("GraphInfo", to_str(graph.name), list_of(graph.inputs, value), list_of(graph.weights, value),
              list_of(graph.nodes, node_info), list_of(graph.outputs, value));
}

nb::object declared_size(const DeclaredValue::Size& size) {
  if (const auto* value = std::get_if<int64_t>(&size)) return nb::int_(*value);
  if (const auto* name = std::get_if<std::string>(&size)) return to_str(*name);
  return nb::none();
}

nb::object node_arg(const DeclaredValue& value) {
  const nb::object shape = value.shape ? list_of(value.shape, declared_size) : nb::list();
  return make("NodeArg", to_str(value.name), to_str(value.type), shape);
}

}  // namespace

nb::object describe(const Error& error) {
  const nb::object from_code = nb::module_::import_("tinfer._errors").attr("from_code");
  return from_code(static_cast<int>(error.code()), to_str(printable_message(error.what())));
}

nb::object describe(const std::vector<ValueInfo>& values) { return list_of(values, value_info); }

nb::object describe(const Inspection& inspection) {
  return make("Inspection", dict_of(inspection.metadata), describe(inspection.inputs), describe(inspection.outputs),
              graph_info(inspection.graph), inspection.parameters, dimension(inspection.flops),
              dimension(inspection.peak_bytes), list_of(inspection.requirements, to_str),
              list_of(inspection.problems, [](const Error& problem) { return describe(problem); }));
}

nb::object describe(const ModelDeclarations& model) {
  const int64_t version = model.version.value_or(INT64_MAX);  // As in ONNX Runtime.
  const nb::object metadata =
      make("ModelMetadata", to_str(model.producer_name), to_str(model.graph_name), to_str(model.domain),
           to_str(model.description), to_str(model.graph_description), version, dict_of(model.properties));
  return make("Declarations", metadata, list_of(model.inputs, node_arg), list_of(model.outputs, node_arg),
              dict_of(model.external_files));
}

}  // namespace tinfer::python
