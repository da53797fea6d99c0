// A data set in NumPy's archive.

#include <algorithm>

#include "data/dataset/source.hpp"
#include "tinfer/arrays.hpp"

namespace tinfer {
namespace {

struct NpzKeys {
  Split split;
  std::string_view images;
  std::string_view labels;
};

// For each split, the first pair that is there.
constexpr NpzKeys kNpzKeys[] = {
    {.split = Split::train, .images = "x_train", .labels = "y_train"},
    {.split = Split::train, .images = "train_images", .labels = "train_labels"},
    {.split = Split::test, .images = "x_test", .labels = "y_test"},
    {.split = Split::test, .images = "test_images", .labels = "test_labels"},
    {.split = Split::test, .images = "x", .labels = "y"},
    {.split = Split::test, .images = "images", .labels = "labels"},
    {.split = Split::test, .images = "arr_0", .labels = "arr_1"},
};

Tensor read_scattered_rows(const std::shared_ptr<ArrayReader>& reader, std::span<const int64_t> rows) {
  Tensor result(reader->dtype(), with_rows(reader->shape(), std::ssize(rows)));
  std::byte* target = result.raw();
  for (const int64_t row : rows) {
    reader->seek(row);
    const Tensor one = reader->read(1);
    target = std::copy_n(one.raw(), one.bytes(), target);
  }
  return result;
}

Column npz_column(const ArrayFile& file, const std::string& path, const std::string& name) {
  const auto start = [file, name] { return std::make_shared<ArrayReader>(file.open(name)); };
  const ArrayReader header = file.open(name);
  Column column = stream_column(tinfer::format("{}: array '{}'", path, name), header.shape(),
                                [start]() -> ReadNextRows { return std::bind_front(&ArrayReader::read, start()); });
  if (header.seekable() && header.dtype() != DType::string) {
    column.open = [start, stream = column.open](bool shuffled) -> ReadRows {
      return shuffled ? std::bind_front(read_scattered_rows, start()) : stream(false);
    };
  }
  return column;
}

}  // namespace

DatasetSource open_npz_dataset(const std::filesystem::path& path) {
  const ArrayFile file(path);
  const std::vector<std::string> names = file.names();
  const auto find = [&](std::string_view key) -> std::optional<std::string> {
    const auto found = std::ranges::find(names, key, ascii_lower_case);
    return found == names.end() ? std::nullopt : std::optional(*found);
  };
  DatasetSource source{.format = "npz"};
  for (const NpzKeys& keys : kNpzKeys) {
    const std::optional<std::string> images = find(keys.images);
    const std::optional<std::string> labels = find(keys.labels);
    // More than two nameless arrays could be in any order.
    if (source[keys.split] || !images || !labels || (keys.images == "arr_0" && find("arr_2"))) continue;
    source[keys.split] = [file, path, images = *images, labels = *labels] {
      return SplitColumns{.images = npz_column(file, path, images), .labels = npz_column(file, path, labels)};
    };
  }
  require(!source.empty(),
          "{}: expected the arrays x and y, x_test and y_test, x_train and y_train, or only arr_0 and arr_1; found {}",
          path.string(), names);
  if (const std::optional<std::string> key = find("class_names")) {
    ArrayReader reader = file.open(*key);
    require(reader.dtype() == DType::string && reader.shape().rank() == 1 && reader.rows_left() > 0,
            "{}: expected a list of strings in '{}', got {}{}", path.string(), *key, reader.dtype(), reader.shape());
    source.class_names = reader.read(reader.rows_left()).to_vector<std::string>();
    source.class_count = std::ssize(source.class_names);
  }
  return source;
}

}  // namespace tinfer
