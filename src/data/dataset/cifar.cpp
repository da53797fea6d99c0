// CIFAR-10's binary files: records of a label and three planes of 32 by 32 bytes.

#include "data/dataset/source.hpp"

namespace tinfer {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kCifarRecordBytes = 1 + 3 * 32 * 32;
constexpr int64_t kCifarClasses = 10;

SplitColumns open_cifar_split(const std::vector<fs::path>& paths) {
  std::vector<std::shared_ptr<const File>> files;
  int64_t count = 0;
  for (const fs::path& path : paths) {
    const uint64_t size = files.emplace_back(open_named_file(path))->size();
    require(size > 0 && size % kCifarRecordBytes == 0,
            "{}: the file is truncated, or not CIFAR-10: it has {} bytes, and a record has {}", path.string(), size,
            kCifarRecordBytes);
    count += static_cast<int64_t>(size / kCifarRecordBytes);
  }
  return {.images = record_column(
              {.files = files, .record_bytes = kCifarRecordBytes, .offset = 1, .shape = {count, 3, 32, 32}}),
          .labels = record_column({.files = files, .record_bytes = kCifarRecordBytes, .shape = {count}})};
}

std::vector<std::string> read_cifar_names(const fs::path& path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return {};
  const std::string text = at_place(path, [&] { return File::open(path)->head(1 << 16); });
  std::vector<std::string> names;
  for (size_t start = 0; (start = text.find_first_not_of(" \t\r\n", start)) != std::string::npos;) {
    const size_t end = text.find_first_of("\r\n", start);
    names.push_back(text.substr(start, end - start));
    start = end;
  }
  return names;
}

DatasetSource cifar_source(const fs::path& folder, const std::vector<fs::path>& train,
                           const std::vector<fs::path>& test) {
  DatasetSource source{.format = "cifar-10", .class_names = read_cifar_names(folder / "batches.meta.txt")};
  source.class_count = source.class_names.empty() ? kCifarClasses : std::ssize(source.class_names);
  if (!train.empty()) source[Split::train] = std::bind_front(open_cifar_split, train);
  if (!test.empty()) source[Split::test] = std::bind_front(open_cifar_split, test);
  return source;
}

}  // namespace

bool is_cifar_file(const fs::path& path) {
  const std::shared_ptr<const File> file = open_named_file(path);
  return file->size() > 0 && file->size() % kCifarRecordBytes == 0 &&
         static_cast<uint8_t>(file->head(1)[0]) < kCifarClasses;
}

DatasetSource open_cifar_file(const fs::path& path) { return cifar_source(path.parent_path(), {}, {path}); }

DatasetSource open_cifar_folder(const fs::path& folder) {
  std::vector<fs::path> train;
  std::vector<fs::path> test;
  for (const std::string& name : list_folder(folder).files) {
    if (name.starts_with("data_batch_") && name.ends_with(".bin")) train.push_back(folder / name);
    if (name == "test_batch.bin") test.push_back(folder / name);
  }
  return cifar_source(folder, train, test);
}

}  // namespace tinfer
