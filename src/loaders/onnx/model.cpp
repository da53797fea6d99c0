#include "loaders/onnx/model.hpp"

#include <tinfer_onnx.pb.h>

#include "core/error.hpp"
#include "loaders/onnx/importer.hpp"
#include "loaders/skeleton.hpp"

namespace tinfer {
namespace {

// Packed float_data has the same bytes as raw_data.
constexpr Route kOnnxRoutes[] = {
    {"model", 7, "graph"},            // graph
    {"graph", 1, "node"},             // node
    {"graph", 5, "tensor"},           // initializer
    {"node", 5, "attribute"},         // attribute
    {"attribute", 5, "tensor"},       // t
    {"attribute", 6, "graph"},        // g
    {"tensor", 4, Route::kElements},  // float_data
    {"tensor", 9, Route::kElements},  // raw_data
};

std::map<std::string, std::string> onnx_metadata(const onnx::ModelProto& model) {
  Strings opsets;
  for (const auto& opset : model.opset_import()) {
    opsets.push_back(format("{} {}", canonical_domain(opset.domain()), opset.version()));
  }
  const std::string_view space = model.producer_version().empty() ? "" : " ";
  std::map<std::string, std::string> metadata{
      {"format", format("ONNX (IR {})", model.ir_version())},
      {"producer", format("{}{}{}", model.producer_name(), space, model.producer_version())},
      {"opsets", join(opsets, ", ")},
      {"graph", model.graph().name()},
      {"description", model.doc_string()}};
  std::erase_if(metadata, [](const auto& entry) { return entry.second.empty(); });
  for (const auto& entry : model.metadata_props()) metadata.insert_or_assign(entry.key(), entry.value());
  return metadata;
}

}  // namespace

void parse_onnx_model(const File& file, onnx::ModelProto& model) try {
  require(model.ParseFromString(read_skeleton(file, "model", kOnnxRoutes)),
          "a message is malformed or nested too deeply");
  require(model.has_graph(), "it has no graph");
} catch (const Error& error) {
  if (error.code() != ErrorCode::invalid) throw;
  // Writers start with the IR version. Any other file is here only because nothing else recognised it.
  if (file.head(1) == "\x08") throw error.within("this ONNX model is truncated or damaged");
  fail("this file is in none of the formats that tinfer reads: ONNX, TFLite, a TensorFlow graph or a SavedModel");
}

LoadedModel load_onnx_model(const std::shared_ptr<const File>& file, const OperatorSet& operators) {
  google::protobuf::Arena arena;
  onnx::ModelProto& model = *onnx::ModelProto::default_instance().New(&arena);
  parse_onnx_model(*file, model);
  TensorReader tensors(file);
  LoadedModel loaded = import_onnx(model, tensors, operators);
  loaded.metadata = onnx_metadata(model);
  return loaded;
}

}  // namespace tinfer
