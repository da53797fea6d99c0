#include "loaders/content.hpp"

#include <algorithm>
#include <optional>

#include "core/error.hpp"
#include "core/text.hpp"
#include "loaders/tensorflow/string_table.hpp"

namespace tinfer {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view bytes;
  Content content;
  size_t offset = 0;
};

constexpr Content kWebPage{ContentKind::other, "an HTML page", "download the raw file, not the page that shows it"};
constexpr std::string_view kExportIt = "export the model to ONNX first";
constexpr std::string_view kExportKeras =
    "export it first, with `keras.saving.load_model(path).export(\"folder\")`, and load that folder";
constexpr Content kCheckpoint{ContentKind::other, "part of a TensorFlow checkpoint", kExportCheckpoint};
constexpr Content kTextGraph{ContentKind::other, "a TensorFlow graph in text form",
                             "write it in binary form, with `tf.io.write_graph(text_format.Parse(text, "
                             "tf.compat.v1.GraphDef()), \".\", \"graph.pb\", as_text=False)`"};

constexpr Signature kSignatures[] = {
    {"\x93NUMPY", {ContentKind::npy, "a NumPy array"}},
    {"metadata.json{", {ContentKind::other, "a Keras archive", kExportKeras}, 30},  // The first entry of a zip.
    {"PK\x03\x04", {ContentKind::zip, "a zip archive (a NumPy .npz or a PyTorch checkpoint)"}},
    {"PK\x05\x06", {ContentKind::zip, "an empty zip archive"}},
    {"\x89PNG", {ContentKind::image, "a PNG image"}},
    {"\xFF\xD8\xFF", {ContentKind::image, "a JPEG image"}},
    {"version https://git-lfs", {ContentKind::other, "a Git LFS pointer", "fetch the real file with `git lfs pull`"}},
    {"\x1F\x8B\x08", {ContentKind::other, "compressed with gzip", "decompress it first"}},
    {"\x89HDF", {ContentKind::other, "an HDF5 (Keras) file", kExportKeras}},
    {"model_checkpoint_path:", kCheckpoint},
    {"node {", kTextGraph},
    {"GGUF", {ContentKind::other, "a GGUF model", kExportIt}},
    {"TFL3", {ContentKind::tflite, "a TFLite model", kModelComesFirst}, 4},
    {"\0\0\0\0{\""sv, {ContentKind::other, "a safetensors file, which has weights but no graph", kExportIt}, 4},
};

bool is_web_page(std::string_view head) {
  const size_t start = std::min(head.size(), head.find_first_not_of(" \t\r\n\xEF\xBB\xBF"));
  const std::string text = ascii_lower_case(std::string(head.substr(start)));
  return text.starts_with("<!doctype") || text.starts_with("<html") || text.starts_with("<?xml");
}

// Both begin with numbers in field 1: a model's IR version, or a tensor's sizes. The next field tells them apart.
Content identify_onnx(std::string_view head) {
  size_t next = 0;
  while (next < head.size() && head[next] == 0x08) {
    do ++next;
    while (next < head.size() && (head[next] & 0x80) != 0);
    ++next;
  }
  if (next >= head.size()) return {};
  constexpr char kDataType = 0x10;
  constexpr char kProducer = 0x12;
  constexpr char kGraph = 0x3A;
  if (head[next] == kDataType) return {ContentKind::onnx_value, "an ONNX tensor"};
  if (next == 0 || (head[next] != kProducer && head[next] != kGraph)) return {};
  return {ContentKind::onnx_model, "an ONNX model", kModelComesFirst};
}

/// Takes the tag and the length of a field off the front, if it has that tag. A length is cut to what is left.
std::optional<size_t> take_field_header(std::string_view& head, char tag) {
  if (!head.starts_with(tag)) return std::nullopt;
  size_t end = 1;
  while (end < head.size() && (head[end] & 0x80) != 0) ++end;
  if (end >= head.size()) return std::nullopt;
  const size_t length = end == 1 ? head[1] : head.size();
  head.remove_prefix(end + 1);
  return std::min(length, head.size());
}

// Its first node, in field 1, begins with a name in field 1 and an operator in field 2.
bool is_graph_def(std::string_view head) {
  if (!take_field_header(head, '\x0A')) return false;
  const std::optional<size_t> name = take_field_header(head, '\x0A');
  return name && (*name < head.size() ? head[*name] == '\x12' : head.size() > 200);
}

// Version 1 in field 1, as an ONNX model might have, but then a message in field 2 where that would have a name.
bool is_saved_model(std::string_view head) {
  if (!head.starts_with("\x08\x01")) return false;
  head.remove_prefix(2);
  return take_field_header(head, '\x12') && (head.starts_with('\x0A') || head.starts_with('\x12'));
}

// Its index ends as any LevelDB table does. Its other files have only their names to tell by.
bool is_checkpoint(const File& file) {
  return file.path().ends_with(".data-00000-of-00001") || file.path().ends_with(".meta") ||
         (file.size() >= kTableMagic.size() && file.read(file.size() - kTableMagic.size(), 8) == kTableMagic);
}

bool is_pickle(std::string_view head) { return head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5; }

}  // namespace

Content identify(const File& file) {
  const std::string head = file.head(256);
  if (head.empty()) return {ContentKind::other, "empty"};
  for (const auto& [bytes, content, offset] : kSignatures) {
    if (offset < head.size() && head.compare(offset, bytes.size(), bytes) == 0) return content;
  }
  if (is_web_page(head)) return kWebPage;
  if (is_pickle(head)) return {ContentKind::other, "a Python pickle", "reading one would run the code in it"};
  if (is_graph_def(head)) return {ContentKind::graph_def, "a TensorFlow graph", kModelComesFirst};
  if (is_saved_model(head)) return {ContentKind::saved_model, "a TensorFlow SavedModel", kModelComesFirst};
  const Content content = identify_onnx(head);
  return content.kind != ContentKind::onnx_model && is_checkpoint(file) ? kCheckpoint : content;
}

Content identify_model(const File& file) {
  using enum ContentKind;
  Content content = identify(file);
  const ContentKind kind = content.kind;
  if (content.may_be(onnx_model) || kind == graph_def || kind == saved_model || kind == tflite) return content;
  if (content.advice.empty() && kind != other) content.advice = kModelComesFirst;
  reject_content(content, "a model that tinfer reads");
}

void reject_content(const Content& content, std::string_view wanted) {
  require(!content.description.empty(), "this file is not {}", wanted);
  fail("this file is {}, not {}{}{}", content.description, wanted, content.advice.empty() ? "" : "; ", content.advice);
}

}  // namespace tinfer
