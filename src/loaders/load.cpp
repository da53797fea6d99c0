#include "loaders/load.hpp"

#include "core/error.hpp"
#include "loaders/content.hpp"
#include "loaders/onnx/model.hpp"
#include "loaders/tensorflow/importer.hpp"
#include "loaders/tensorflow/saved_model.hpp"
#include "loaders/tflite/importer.hpp"

namespace tinfer {
namespace {

LoadedModel load_model_file(const std::shared_ptr<const File>& file, const LoadOptions& options) {
  const Content content = identify_model(*file);
  if (content.kind == ContentKind::saved_model) return load_saved_model(file, options);
  if (!options.signature.empty() &&
      (content.kind == ContentKind::graph_def || content.kind == ContentKind::onnx_model)) {
    fail(ErrorCode::usage, "this file is {}, which has no signatures", content.description);
  }
  if (content.kind == ContentKind::graph_def) return load_frozen_graph(file, options);
  if (!options.inputs.empty()) fail(ErrorCode::usage, "only the tensors of a TensorFlow graph can be made inputs");
  if (content.kind == ContentKind::tflite) return load_tflite_model(file, options);
  return load_onnx_model(file, options.operators);
}

}  // namespace

LoadedModel load_model(const std::string& path, const LoadOptions& options) {
  return load_model_file(open_model_file(path), options);
}

LoadedModel load_model(std::span<const std::byte> bytes, const LoadOptions& options) {
  return load_model_file(File::view({reinterpret_cast<const char*>(bytes.data()), bytes.size()}), options);
}

}  // namespace tinfer
