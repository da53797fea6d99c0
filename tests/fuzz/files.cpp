#include "fuzz/files.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "fuzz/driver.hpp"
#include "tinfer/arrays.hpp"
#include "tinfer/dataset.hpp"

namespace tinfer::fuzz {
namespace {

/// An array of no elements may have any number of rows.
constexpr int kMostReads = 8;

struct ProcessFolder {
  ~ProcessFolder() { std::filesystem::remove_all(path); }

  std::filesystem::path path = std::filesystem::temp_directory_path() / ("tinfer-fuzz-" + std::to_string(getpid()));
};

void read_in_pieces(ArrayReader reader) {
  for (int rows = 0; rows < kMostReads; ++rows) reader.read(rows).copy();
  if (!reader.seekable()) return;
  reader.seek(reader.shape()[0] - 1);
  reader.read(2).copy();
}

void read_batches(Batches batches) {
  for (int count = 0; count < kMostReads; ++count) {
    if (const std::optional<Batch> batch = batches.next()) batch->images.copy();
  }
}

}  // namespace

std::string put_file(const std::string& name, std::string_view content) {
  static const ProcessFolder kFolder;
  const std::filesystem::path path = kFolder.path / name;
  std::filesystem::create_directories(path.parent_path());
  std::filesystem::remove(path);  // Some file systems flush a file that is overwritten.
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

void exercise_arrays(const std::string& path) {
  for (const DType expected : {DType::undefined, DType::int4, DType::bfloat16}) {
    accepts([&] { load_arrays(path, expected); });
  }
  accepts([&] {
    const ArrayFile file(path);
    for (const std::string& name : file.names()) accepts([&] { read_in_pieces(file.open(name)); });
  });
}

void exercise_dataset(const std::string& path) {
  accepts([&] {
    const Dataset data = Dataset::open(path);
    accepts([&] { data.class_count(); });
    for (const Split split : {Split::train, Split::test}) {
      if (!data.has(split)) continue;
      accepts([&] { read_batches(data.batches(split, {.size = 3})); });
      accepts([&] { read_batches(data.batches(split, {.size = 3, .seed = 1})); });
    }
  });
}

}  // namespace tinfer::fuzz
