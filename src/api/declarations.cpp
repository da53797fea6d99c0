#include "tinfer/declarations.hpp"

#include "api/prepare.hpp"
#include "loaders/content.hpp"
#include "loaders/onnx/self_description.hpp"
#include "loaders/tensorflow/saved_model.hpp"

namespace tinfer {
namespace {

ModelDeclarations declarations_of(const File& file) {
  const Content content = identify_model(file);
  if (content.kind == ContentKind::saved_model) return {.external_files = checkpoint_files(file)};
  const bool is_other_model = content.kind == ContentKind::graph_def || content.kind == ContentKind::tflite;
  return is_other_model ? ModelDeclarations() : read_onnx_declarations(file);
}

}  // namespace

ModelDeclarations read_declarations(const std::string& path) {
  ModelDeclarations result;
  with_errors_in(path, [&] { result = declarations_of(*open_model_file(path)); });
  return result;
}

ModelDeclarations read_declarations(std::span<const std::byte> bytes) {
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  ModelDeclarations result;
  with_errors_in("", [&] { result = declarations_of(*File::view(content)); });
  return result;
}

}  // namespace tinfer
