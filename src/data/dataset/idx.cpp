// IDX, the format of MNIST: two zero bytes, a type, a rank, the sizes and the elements, all big-endian.

#include <algorithm>
#include <utility>

#include "core/limits.hpp"
#include "data/dataset/gzip.hpp"
#include "data/dataset/source.hpp"
#include "loaders/elements.hpp"

namespace tinfer {
namespace {

namespace fs = std::filesystem;

constexpr std::pair<uint8_t, DType> kIdxTypes[] = {{0x08, DType::uint8},   {0x09, DType::int8},
                                                   {0x0B, DType::int16},   {0x0C, DType::int32},
                                                   {0x0D, DType::float32}, {0x0E, DType::float64}};

Tensor from_big_endian(Tensor tensor) {
  const size_t word = size_of(tensor.dtype());
  for (size_t start = 0; word > 1 && start < tensor.bytes(); start += word) {
    std::reverse(tensor.raw() + start, tensor.raw() + start + word);
  }
  return tensor;
}

/// An IDX file from front to back. Its dtype is `undefined` if it is some other file.
class IdxStream {
 public:
  explicit IdxStream(const std::shared_ptr<const File>& file) : file_(file) {
    if (GzipReader::recognizes(*file)) gzip_.emplace(file);
    std::array<uint8_t, 4> magic{};
    if (file->size() >= magic.size()) read(magic.data(), magic.size());
    for (const auto& [code, dtype] : kIdxTypes) {
      if (magic[0] == 0 && magic[1] == 0 && magic[2] == code && magic[3] > 0 && magic[3] <= kMaxRank) dtype_ = dtype;
    }
    if (dtype_ == DType::undefined) return;
    Tensor sizes(DType::uint32, {magic[3]});
    read(sizes.raw(), sizes.bytes());
    shape_ = from_big_endian(sizes).to_vector<int64_t>();
    rows_left_ = shape_[0];
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  bool compressed() const { return gzip_.has_value(); }
  uint64_t header_bytes() const { return 4 + 4 * shape_.size(); }

  void check_size() const {
    require(dtype_ != DType::undefined, "this is not an IDX file");
    const uint64_t needed = header_bytes() + checked_count(dtype_, shape_) * size_of(dtype_);
    require(needed / (compressed() ? GzipReader::kMaxRatio : 1) <= file_->size(),
            "the file is truncated: {}{} takes {} bytes, but it has {}", dtype_, shape_, needed, file_->size());
    if (compressed()) check_limit(&Limits::decompressed_bytes, needed, "it decompresses to {} bytes");
    require(compressed() || needed == file_->size(), "{}{} takes {} bytes, but the file has {}", dtype_, shape_, needed,
            file_->size());
  }

  Tensor read_rows(int64_t count) {
    Tensor rows(dtype_, with_rows(shape_, count));
    read(rows.raw(), rows.bytes());
    rows_left_ -= count;
    if (rows_left_ == 0 && gzip_) gzip_->finish();
    return from_big_endian(rows);
  }

 private:
  void read(void* target, size_t count) {
    if (gzip_) return gzip_->read(target, count);
    file_->read(std::exchange(offset_, offset_ + count), target, count);
  }

  std::shared_ptr<const File> file_;
  std::optional<GzipReader> gzip_;
  uint64_t offset_ = 0;
  DType dtype_ = DType::undefined;
  Shape shape_;
  int64_t rows_left_ = 0;
};

Column idx_column(const std::string& path) try {
  const std::shared_ptr<const File> file = File::open(path);
  const IdxStream header(file);
  header.check_size();
  const Shape& shape = header.shape();
  if (header.compressed()) {
    return stream_column(path, shape, [file]() -> ReadNextRows {
      const auto stream = at_place(file->path(), [&] { return std::make_shared<IdxStream>(file); });
      return [file, stream](int64_t count) { return at_place(file->path(), [&] { return stream->read_rows(count); }); };
    });
  }
  Column column = record_column({.files = {file},
                                 .header_bytes = header.header_bytes(),
                                 .record_bytes = shape.product(1, shape.rank()) * size_of(header.dtype()),
                                 .dtype = header.dtype(),
                                 .shape = shape});
  column.open = [open = column.open](bool shuffled) -> ReadRows {
    return [read = open(shuffled)](std::span<const int64_t> rows) { return from_big_endian(read(rows)); };
  };
  return column;
} catch (const Error& error) {
  throw error.within(path);
}

std::string without_gz(const std::string& name) {
  return name.ends_with(".gz") ? name.substr(0, name.size() - 3) : name;
}

bool holds_idx_labels(const fs::path& path, int64_t count) try {
  return IdxStream(File::open(path)).shape() == Shape{count};
} catch (const Error&) {
  return false;
}

fs::path find_labels_by_shape(const fs::path& images, const Shape& shape) {
  require(shape.rank() > 1, "{}: this looks like a file of labels; name that of the images", images.string());
  std::vector<std::string> names = list_folder(images.parent_path()).files;
  std::erase_if(names,
                [&](const std::string& name) { return !holds_idx_labels(images.parent_path() / name, shape[0]); });
  require(names.size() == 1, "{}: expected one IDX file of {} labels beside it, found {}", images.string(), shape[0],
          names);
  return images.parent_path() / names[0];
}

/// "t10k-images-idx3-ubyte.gz" has its labels in "t10k-labels-idx1-ubyte", gzipped or not.
fs::path find_idx_labels(const fs::path& images, const Shape& shape) {
  std::string name = without_gz(images.filename());
  const size_t word = name.rfind("images");
  if (word == std::string::npos) return find_labels_by_shape(images, shape);
  name.replace(word, 6, "labels");
  if (const size_t rank = name.find("idx", word); rank != std::string::npos && rank + 3 < name.size()) {
    if (name[rank + 3] >= '2' && name[rank + 3] <= '9') name[rank + 3] = '1';
  }
  for (const char* const suffix : {"", ".gz"}) {
    fs::path labels = images.parent_path() / (name + suffix);
    if (std::error_code ignored; fs::exists(labels, ignored)) return labels;
  }
  fail("{}: its labels should be beside it, in {} or {}.gz", images.string(), name, name);
}

SplitColumns open_idx_split(const fs::path& images) {
  const Column column = idx_column(images);
  return {.images = column, .labels = idx_column(find_idx_labels(images, column.shape))};
}

std::optional<Split> split_of_idx_name(const std::string& name) {
  const auto has = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  if (!has("images")) return {};
  if (has("train")) return Split::train;
  return has("t10k") || has("test") ? std::optional(Split::test) : std::nullopt;
}

}  // namespace

bool is_idx_file(const fs::path& path, bool whole) try {
  const IdxStream stream(File::open(path));
  if (whole) stream.check_size();
  return stream.dtype() != DType::undefined;
} catch (const Error&) {
  // It starts as IDX or gzip does, and reading it will tell what is wrong.
  return !whole;
}

DatasetSource open_idx_file(const fs::path& images) {
  DatasetSource source{.format = "idx"};
  source[Split::test] = std::bind_front(open_idx_split, images);
  return source;
}

DatasetSource open_idx_folder(const fs::path& folder) {
  DatasetSource source{.format = "idx"};
  std::array<std::string, 2> chosen;
  for (const std::string& name : list_folder(folder).files) {
    const std::optional<Split> split = split_of_idx_name(name);
    if (!split || !is_idx_file(folder / name)) continue;
    std::string& first = chosen[static_cast<size_t>(*split)];
    if (first == without_gz(name)) continue;  // An unpacked copy sorts first, and is faster.
    require(first.empty(), "{}: both {} and {} hold {} images; name one of them", folder.string(), first, name, *split);
    first = name;
    source[*split] = std::bind_front(open_idx_split, folder / name);
  }
  return source;
}

}  // namespace tinfer
