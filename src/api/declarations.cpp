#include "tinfer/declarations.hpp"

#include "api/prepare.hpp"
#include "loaders/onnx/self_description.hpp"

namespace tinfer {

ModelDeclarations read_declarations(const std::string& path) {
  ModelDeclarations result;
  with_errors_in(path, [&] { result = read_onnx_declarations(*File::open(path)); });
  return result;
}

ModelDeclarations read_declarations(std::span<const std::byte> bytes) {
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  ModelDeclarations result;
  with_errors_in("", [&] { result = read_onnx_declarations(*File::view(content)); });
  return result;
}

}  // namespace tinfer
