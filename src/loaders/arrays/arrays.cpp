#include "tinfer/arrays.hpp"

#include <algorithm>
#include <filesystem>

#include "core/error.hpp"
#include "core/file.hpp"
#include "core/place.hpp"
#include "loaders/arrays/npy.hpp"
#include "loaders/arrays/npz.hpp"
#include "loaders/content.hpp"
#include "loaders/onnx/values.hpp"

namespace tinfer {
namespace {

// Calls `read` with the file and what it seems to be.
template <class Read>
auto read_array_file(const std::string& path, const Read& read) {
  return at_place(path, [&] {
    const std::shared_ptr<const File> file = File::open(path);
    return read(file, identify(*file));
  });
}

StoredBytes whole_file(const std::shared_ptr<const File>& file) {
  return {.file = file, .stored_size = file->size(), .size = file->size()};
}

std::vector<NamedValue> read_npz(const std::shared_ptr<const File>& file, DType expected) {
  std::vector<NamedValue> arrays;
  for (const ZipMember& member : list_npz(file)) {
    const auto read = [&] { return NpyReader(member.bytes, expected).read_all(); };
    arrays.push_back({member.name, at_place(format("array '{}'", member.name), read)});
  }
  return arrays;
}

}  // namespace

struct ArrayReader::State {
  std::string place;
  NpyReader reader;
};

ArrayReader::ArrayReader(std::unique_ptr<State> state) : state_(std::move(state)) {}
ArrayReader::ArrayReader(ArrayReader&&) noexcept = default;
ArrayReader& ArrayReader::operator=(ArrayReader&&) noexcept = default;
ArrayReader::~ArrayReader() = default;

DType ArrayReader::dtype() const { return state_->reader.dtype(); }
const Shape& ArrayReader::shape() const { return state_->reader.shape(); }
int64_t ArrayReader::rows_left() const { return state_->reader.rows_left(); }

Tensor ArrayReader::read(int64_t rows) {
  return at_place(state_->place, [&] { return state_->reader.read(rows); });
}

bool ArrayReader::seekable() const { return state_->reader.seekable(); }

void ArrayReader::seek(int64_t row) {
  at_place(state_->place, [&] { state_->reader.seek(row); });
}

struct ArrayFile::State {
  std::string path;
  std::vector<ZipMember> members;
};

ArrayFile::ArrayFile(const std::string& path) {
  const auto list = [](const auto& file, const Content& content) -> std::vector<ZipMember> {
    if (content.kind == ContentKind::zip) return list_npz(file);
    if (content.kind != ContentKind::npy) reject_content(content, "a .npy array or an .npz archive");
    return {{.bytes = whole_file(file)}};
  };
  state_ = std::make_shared<State>(State{.path = path, .members = read_array_file(path, list)});
}

std::vector<std::string> ArrayFile::names() const {
  std::vector<std::string> names;
  names.reserve(state_->members.size());
  for (const ZipMember& member : state_->members) names.push_back(member.name);
  return names;
}

ArrayReader ArrayFile::open(const std::string& name, DType expected) const {
  const auto member = std::ranges::find(state_->members, name, &ZipMember::name);
  if (member == state_->members.end()) fail("{}: no array is named '{}'; it has {}", state_->path, name, names());
  const std::string place = name.empty() ? state_->path : format("{}: array '{}'", state_->path, name);
  NpyReader reader = at_place(place, [&] { return NpyReader(member->bytes, expected); });
  return ArrayReader(std::make_unique<ArrayReader::State>(ArrayReader::State{place, std::move(reader)}));
}

Tensor load_npy(const std::string& path, DType expected) {
  return read_array_file(path, [&](const auto& file, const Content& content) {
    if (content.kind != ContentKind::npy) reject_content(content, "a .npy array");
    return NpyReader(whole_file(file), expected).read_all();
  });
}

std::vector<NamedValue> load_npz(const std::string& path) {
  return read_array_file(path, [](const auto& file, const Content& content) {
    if (content.kind != ContentKind::zip) reject_content(content, "an .npz archive");
    return read_npz(file, DType::undefined);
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
    if (content.kind == ContentKind::npy) return {{.value = NpyReader(whole_file(file), expected).read_all()}};
    if (content.kind == ContentKind::zip) return read_npz(file, expected);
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
  write_npz(arrays, writer);
  writer.commit();
}

void save_text(const std::string& path, const std::string& text) { write_file(path, text); }

void check_writable(const std::string& path) {
  // Whoever reads from a named pipe would take its closing for the end.
  std::error_code ignored;
  if (!std::filesystem::is_fifo(path, ignored)) const AtomicWriter discarded(path);
}

}  // namespace tinfer
