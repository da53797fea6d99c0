// What each format of data set gives to `Dataset`.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/text.hpp"
#include "data/dataset/column.hpp"
#include "tinfer/dataset.hpp"

namespace tinfer {

struct SplitColumns {
  Column images;
  Column labels;
  std::optional<BatchLayout> layout{};  ///< Without it, the shape decides.
};

struct DatasetSource {
  std::string_view format;
  /// Each reads the headers of one split, and is empty if there is no such split.
  std::array<std::function<SplitColumns()>, 2> splits{};
  std::optional<int64_t> class_count{};
  std::vector<std::string> class_names{};

  auto& operator[](Split split) { return splits[static_cast<size_t>(split)]; }
  const auto& operator[](Split split) const { return splits[static_cast<size_t>(split)]; }
  bool empty() const { return !splits[0] && !splits[1]; }
};

/// Tells the format by the content. Here and below, errors name the file.
DatasetSource open_source(const std::filesystem::path& path, const DatasetOptions& options);

DatasetSource open_npz_dataset(const std::filesystem::path& path);

/// `whole` also asks for an uncompressed file of exactly the size that its header gives.
bool is_idx_file(const std::filesystem::path& path, bool whole = false);
DatasetSource open_idx_file(const std::filesystem::path& images);

/// Whether the file is made of whole CIFAR-10 records. The format has no signature.
bool is_cifar_file(const std::filesystem::path& path);
DatasetSource open_cifar_file(const std::filesystem::path& path);

/// These give an empty source if the folder is of another kind.
DatasetSource open_idx_folder(const std::filesystem::path& folder);
DatasetSource open_cifar_folder(const std::filesystem::path& folder);
DatasetSource open_class_folders(const std::filesystem::path& folder, const DatasetOptions& options);

/// The names in a folder, sorted by their bytes, without hidden ones. Links are followed.
struct FolderListing {
  std::vector<std::string> files;
  std::vector<std::string> folders;
};
FolderListing list_folder(const std::filesystem::path& folder);

}  // namespace tinfer
