#include "data/dataset/source.hpp"

#include <algorithm>

namespace tinfer {
namespace {

namespace fs = std::filesystem;

DatasetSource open_dataset_file(const fs::path& path) {
  const std::string head = at_place(path, [&] { return File::open(path)->head(6); });
  require(!head.empty(), "{}: the file is empty", path.string());
  if (head.starts_with("PK")) return open_npz_dataset(path);
  require(head != "\x93NUMPY", "{}: a .npy file has no labels; save both arrays with numpy.savez(path, x=x, y=y)",
          path.string());
  // The label and first pixels of a CIFAR-10 record can look like the start of an IDX file.
  if (is_idx_file(path, /*whole=*/is_cifar_file(path))) return open_idx_file(path);
  require(is_cifar_file(path) || path.extension() == ".bin",
          "{}: expected a data set: an .npz, IDX or CIFAR-10 binary file, or a folder", path.string());
  return open_cifar_file(path);
}

DatasetSource open_dataset_folder(const fs::path& folder, const DatasetOptions& options) {
  // Also where torchvision puts MNIST, and where CIFAR-10's archive unpacks.
  for (const fs::path& place : {folder, folder / "raw", folder / "cifar-10-batches-bin"}) {
    if (std::error_code ignored; !fs::is_directory(place, ignored)) continue;
    for (const auto open : {open_idx_folder, open_cifar_folder}) {
      if (DatasetSource source = open(place); !source.empty()) return source;
    }
  }
  DatasetSource source = open_class_folders(folder, options);
  require(!source.empty(), "{}: expected a folder for each class, IDX files or CIFAR-10's binary files",
          folder.string());
  return source;
}

}  // namespace

DatasetSource open_source(const fs::path& path, const DatasetOptions& options) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  require(!error, "{}: {}", path.string(), error.message());
  // Splits are opened later, perhaps from another working directory.
  const fs::path whole = fs::absolute(path, error);
  if (fs::is_directory(status)) return open_dataset_folder(whole, options);
  require(fs::is_regular_file(status), "{}: a data set must be a file or a folder, not a pipe or device",
          path.string());
  return open_dataset_file(whole);
}

FolderListing list_folder(const fs::path& folder) {
  FolderListing listing;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    std::string name = entry->path().filename();
    std::error_code ignored;  // A broken link counts as a file, so that reading it fails.
    if (name.starts_with('.') || name == "__MACOSX" || entry->is_other(ignored)) continue;
    (entry->is_directory(ignored) ? listing.folders : listing.files).push_back(std::move(name));
  }
  require(!error, "{}: {}", folder.string(), error.message());
  std::ranges::sort(listing.files);
  std::ranges::sort(listing.folders);
  return listing;
}

}  // namespace tinfer
