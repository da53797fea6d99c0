// A folder of image files for each class, numbered and ordered as by torchvision's ImageFolder.

#include <algorithm>
#include <map>
#include <set>

#include "data/dataset/source.hpp"
#include "tinfer/image.hpp"

namespace tinfer {
namespace {

namespace fs = std::filesystem;

// Formats that cannot be decoded are listed too: leaving such files out would silently change the accuracy.
constexpr std::string_view kImageExtensions[] = {".jpg", ".jpeg", ".png",  ".bmp", ".pgm",
                                                 ".ppm", ".tif",  ".tiff", ".webp"};

bool has_image_extension(const std::string& name) {
  const std::string lower = ascii_lower_case(name);
  return std::ranges::any_of(kImageExtensions, [&](std::string_view extension) { return lower.ends_with(extension); });
}

/// Adds the paths of the images under `folder`, by the folder that holds them. `seen` ends a cycle of links.
void find_images(const fs::path& folder, std::set<fs::path>& seen,
                 std::map<std::string, std::vector<std::string>>& found) {
  if (std::error_code ignored; !seen.insert(fs::canonical(folder, ignored)).second) return;
  const FolderListing listing = list_folder(folder);
  for (const std::string& name : listing.files) {
    if (has_image_extension(name)) found[folder].push_back(folder / name);
  }
  for (const std::string& name : listing.folders) find_images(folder / name, seen, found);
}

Tensor read_image_files(const std::vector<std::string>& paths, const Preprocessing& steps,
                        std::span<const int64_t> rows) {
  Tensor batch;
  Shape first;
  for (int64_t index = 0; index < std::ssize(rows); ++index) {
    const std::string& path = paths[rows[index]];
    const Tensor image = load_image(path);
    at_place(path, [&] {
      const Shape shape = steps.shape_for(image.shape());
      if (index == 0) {
        first = shape;
        batch = Tensor(steps.dtype, {std::ssize(rows), shape[0], shape[1], shape[2]});
      }
      require(shape == first, "the image is {}, but {} is {}; preprocessing must give them one size and channel count",
              shape, paths[rows[0]], first);
      steps.apply(image, batch, index);
    });
  }
  return batch;
}

Column image_column(std::vector<std::string> files, const Preprocessing& given) {
  const auto paths = std::make_shared<const std::vector<std::string>>(std::move(files));
  return {.place = [paths](int64_t row) { return (*paths)[row]; },
          .shape = {std::ssize(*paths)},
          .open = [paths, given](bool) -> ReadRows {
            Preprocessing steps = given;
            // Sets of colour photographs tend to have a few grey ones.
            if (steps.channels == 0 && load_image(paths->front()).shape()[2] == 3) steps.channels = 3;
            return [paths, steps](std::span<const int64_t> rows) { return read_image_files(*paths, steps, rows); };
          }};
}

SplitColumns open_folder_split(const fs::path& folder, const std::vector<std::string>& classes,
                               const Preprocessing& steps) {
  std::vector<std::string> paths;
  std::vector<int64_t> labels;
  for (int64_t label = 0; label < std::ssize(classes); ++label) {
    if (std::error_code ignored; !fs::is_directory(folder / classes[label], ignored)) continue;
    std::set<fs::path> seen;
    std::map<std::string, std::vector<std::string>> found;
    find_images(folder / classes[label], seen, found);
    for (auto& [holder, files] : found) std::ranges::move(files, std::back_inserter(paths));
    labels.resize(paths.size(), label);
  }
  require(!paths.empty(), "{}: there are no samples: none of its folders has a PNG or JPEG file", folder.string());
  return {.images = image_column(std::move(paths), steps),
          .labels = memory_column(folder, Tensor::of(labels)),
          .layout = steps.channels_last ? BatchLayout::nhwc : BatchLayout::nchw};
}

/// The first of these subfolders that has folders itself. One with only files is a class, or has no labels.
std::optional<fs::path> find_split_folder(const fs::path& folder, std::initializer_list<std::string_view> wanted) {
  const std::vector<std::string> names = list_folder(folder).folders;
  for (const std::string_view name : wanted) {
    const auto found = std::ranges::find(names, name, ascii_lower_case);
    if (found != names.end() && !list_folder(folder / *found).folders.empty()) return folder / *found;
  }
  return {};
}

}  // namespace

DatasetSource open_class_folders(const fs::path& folder, const DatasetOptions& options) {
  std::array roots{find_split_folder(folder, {"train", "training"}),
                   find_split_folder(folder, {"test", "testing", "val", "valid", "validation"})};
  if (!roots[0] && !roots[1]) roots[1] = folder;
  // Those of both splits, so that a class that one of them lacks does not renumber the others.
  std::set<std::string> classes;
  for (const std::optional<fs::path>& root : roots) {
    if (root) std::ranges::move(list_folder(*root).folders, std::inserter(classes, classes.end()));
  }
  if (classes.empty()) return {};

  DatasetSource source{
      .format = "folder", .class_count = std::ssize(classes), .class_names = {classes.begin(), classes.end()}};
  const Preprocessing steps =
      options.preprocessing ? *options.preprocessing : Preprocessing{.channels_last = true, .dtype = DType::uint8};
  for (size_t split = 0; split < roots.size(); ++split) {
    if (const auto& root = roots[split])
      source.splits[split] = std::bind_front(open_folder_split, *root, source.class_names, steps);
  }
  return source;
}

}  // namespace tinfer
