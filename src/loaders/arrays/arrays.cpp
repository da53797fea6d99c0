#include "tinfer/arrays.hpp"

#include "core/error.hpp"
#include "core/file.hpp"
#include "loaders/arrays/npy.hpp"
#include "loaders/arrays/npz.hpp"
#include "loaders/content.hpp"
#include "loaders/onnx/values.hpp"

namespace tinfer {
namespace {

// Calls `read` with the file and what it seems to be, and puts the path in front of any error.
template <class Read>
auto read_array_file(const std::string& path, const Read& read) {
  try {
    const std::shared_ptr<const File> file = File::open(path);
    return read(file, identify(*file));
  } catch (const Error& error) {
    throw error.within(path);
  }
}

Tensor read_npy_file(const File& file, DType expected) {
  uint64_t offset = 0;
  const auto read = [&](void* target, size_t count) {
    file.read(offset, target, count);
    offset += count;
  };
  return read_npy(read, file.size(), expected);
}

}  // namespace

Tensor load_npy(const std::string& path, DType expected) {
  return read_array_file(path, [&](const auto& file, const Content& content) {
    if (content.kind != ContentKind::npy) reject_content(content, "a .npy array");
    return read_npy_file(*file, expected);
  });
}

std::vector<NamedValue> load_npz(const std::string& path) {
  return read_array_file(path, [](const auto& file, const Content& content) {
    if (content.kind != ContentKind::zip) reject_content(content, "an .npz archive");
    return read_npz(*file);
  });
}

NamedValue load_pb(const std::string& path, PbMessage message) {
  return read_array_file(path, [&](const auto& file, const Content& content) {
    // An empty file is a valid message: an optional with no element.
    if (!content.may_be(ContentKind::onnx_value) && file->size() > 0) reject_content(content, "an ONNX value");
    return read_onnx_value(file, message);
  });
}

std::vector<NamedValue> load_arrays(const std::string& path, DType expected) {
  return read_array_file(path, [&](const auto& file, const Content& content) -> std::vector<NamedValue> {
    if (content.kind == ContentKind::npy) return {{.value = read_npy_file(*file, expected)}};
    if (content.kind == ContentKind::zip) return read_npz(*file, expected);
    if (!content.may_be(ContentKind::onnx_value)) reject_content(content, "an array");
    return {read_onnx_value(file, PbMessage::tensor)};
  });
}

void save_npy(const std::string& path, const Tensor& tensor) {
  AtomicWriter writer(path);
  write_npy(tensor, [&](std::string_view bytes) { writer.write(bytes); });
  writer.commit();
}

void save_npz(const std::string& path, const std::vector<NamedValue>& arrays) {
  AtomicWriter writer(path);
  write_npz(arrays, [&](std::string_view bytes) { writer.write(bytes); });
  writer.commit();
}

}  // namespace tinfer
