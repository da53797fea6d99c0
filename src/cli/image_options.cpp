#include "cli/image_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "cli/log.hpp"
#include "tinfer/error.hpp"

namespace tinfer::cli {
namespace {

/// One number, or two with `separator` between them.
template <class Number>
std::pair<Number, std::optional<Number>> parse_one_or_two(std::string_view text, char separator, const char* usage) {
  const auto parse = [&](std::string_view part) {
    Number number = 0;
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), number);
    if (error == std::errc() && end == part.data() + part.size() && number > 0) return number;
    throw Error(ErrorCode::usage, fmt::format("{}, got '{}'", usage, text));
  };
  const size_t middle = text.find(separator);
  if (middle == std::string_view::npos) return {parse(text), std::nullopt};
  return {parse(text.substr(0, middle)), parse(text.substr(middle + 1))};
}

/// The inputs that images without a name may be meant for: those of rank 4, or else of rank 3, or else all.
std::vector<size_t> inputs_for_images(const Model& model, const SortedFiles& named) {
  std::vector<size_t> found;
  for (const size_t rank : {4, 3, 0}) {
    for (size_t i = 0; i < model.inputs().size(); ++i) {
      const auto& shape = model.inputs()[i].shape;
      if (named.images[i].empty() && (rank == 0 || (shape && shape->size() == rank))) found.push_back(i);
    }
    if (!found.empty()) break;
  }
  return found;
}

/// Rank 3 is a batch of grey images, or one image without a batch axis.
Tensor with_rank_of(const ValueInfo& port, const Tensor& batch, bool channels_last) {
  const Shape& shape = batch.shape();
  if (!port.shape || port.shape->size() == 4) return batch;
  if (!channels_last && shape[1] == 1) return batch.reshaped({shape[0], shape[2], shape[3]});
  return shape[0] == 1 ? batch.reshaped({shape[1], shape[2], shape[3]}) : batch;
}

void check_batch_fits(const ValueInfo& port, const Tensor& batch) {
  if (!port.shape || port.shape->size() != batch.rank()) return;
  for (int axis = 0; axis < batch.rank(); ++axis) {
    if ((*port.shape)[axis].value.value_or(batch.shape()[axis]) == batch.shape()[axis]) continue;
    const char* remedy = axis == 0 ? "give as many images as it takes, or free its batch size with --shape"
                                   : "choose the size with --resize and --center-crop";
    throw Error(ErrorCode::invalid, fmt::format("input '{}' is {}, but the images give {}: {}", port.name,
                                                to_string(port), to_string(batch), remedy));
  }
}

}  // namespace

bool gives_range(const ImageOptions& options) { return !options.preset.empty() || !options.scale.empty(); }

Preprocessing steps_of_flags(const ImageOptions& options) {
  Preprocessing steps = options.preset.empty() ? Preprocessing{} : Preprocessing::imagenet();
  if (!options.resize.empty()) {
    const auto [side, width] = parse_one_or_two<int64_t>(options.resize, 'x', "--resize expects 256 or 224x224");
    steps.shorter_side = side;
    if (width) {
      steps.resize = ImageSize{side, *width};
      steps.shorter_side.reset();
      steps.crop.reset();
    }
  }
  if (!options.crop.empty()) {
    const auto [side, width] = parse_one_or_two<int64_t>(options.crop, 'x', "--center-crop expects 224 or 224x224");
    steps.crop = ImageSize{side, width.value_or(side)};
  }
  if (!options.scale.empty()) {
    const auto [factor, divisor] = parse_one_or_two<double>(options.scale, '/', "--scale expects 0.5 or 1/255");
    steps.scale = factor / divisor.value_or(1);
  }
  if (!options.mean.empty()) steps.mean = options.mean;
  if (!options.deviation.empty()) steps.deviation = options.deviation;
  steps.channels_last = options.layout == "nhwc";
  steps.bgr = options.bgr;
  return steps;
}

Preprocessing preprocessing_for(const ImageOptions& options, const Model& model, size_t input) {
  Preprocessing steps = steps_of_flags(options).fitted_to(model, input);
  if (gives_range(options)) return steps;
  const ValueInfo& port = model.inputs()[input];
  const bool bytes = steps.dtype == DType::uint8 || (steps.dtype == DType::int8 && steps.quantization);
  if (!bytes || !options.mean.empty() || !options.deviation.empty()) {
    throw Error(ErrorCode::usage,
                fmt::format("input '{}' ({}) does not tell what range its pixels have: give --preprocess imagenet, "
                            "--scale 1/255 (0 to 1) or --scale 1 (0 to 255), with any --mean and --std",
                            port.name, to_string(port)));
  }
  steps.quantization.reset();
  if (steps.dtype == DType::int8) steps.mean = {128};
  log_warning(fmt::format("input '{}' gets the pixels' bytes{}; --preprocess or --scale changes that", port.name,
                          steps.dtype == DType::int8 ? " less 128" : " as they are"));
  return steps;
}

SortedFiles sort_files(const std::vector<std::string>& files, const Model& model) {
  const auto& ports = model.inputs();
  SortedFiles sorted{.images = std::vector<std::vector<std::string>>(ports.size())};
  std::vector<std::string> unnamed;
  for (const std::string& file : files) {
    const auto port = std::ranges::find_if(ports, [&](const ValueInfo& input) {
      return file.starts_with(input.name + "=") && is_image_file(file.substr(input.name.size() + 1));
    });
    if (is_image_file(file)) {
      unnamed.push_back(file);
    } else if (port != ports.end()) {
      sorted.images[port - ports.begin()].push_back(file.substr(port->name.size() + 1));
    } else {
      sorted.others.push_back(file);
    }
  }
  const std::vector<size_t> targets = inputs_for_images(model, sorted);
  if (!unnamed.empty() && targets.size() != 1 && targets.size() != unnamed.size()) {
    throw Error(ErrorCode::usage, fmt::format("cannot tell which input {} is for: give it as NAME=FILE", unnamed[0]));
  }
  for (size_t i = 0; i < unnamed.size(); ++i) sorted.images[targets[i % targets.size()]].push_back(unnamed[i]);
  return sorted;
}

Tensor read_images(const std::vector<std::string>& paths, const ImageOptions& options, const Model& model,
                   size_t input) {
  const ValueInfo& port = model.inputs()[input];
  const Preprocessing steps = preprocessing_for(options, model, input);
  const bool resize_implied = steps.resize && options.resize.empty();
  Tensor batch;
  for (int64_t i = 0; i < std::ssize(paths); ++i) {
    const Tensor image = load_image(paths[i]);
    try {
      const Shape shape = steps.shape_for(image.shape());
      if (i == 0) batch = Tensor(steps.dtype, {std::ssize(paths), shape[0], shape[1], shape[2]});
      steps.apply(image, batch, i);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid) throw error.within(paths[i]);
      throw Error(error.code(), fmt::format("{}: {}; give --resize HxW or --center-crop", paths[i], error.what()));
    }
    if (resize_implied && steps.resize != ImageSize{image.shape()[0], image.shape()[1]}) {
      log_warning(fmt::format("{}: resized from {}x{} to the model's {}x{}", paths[i], image.shape()[0],
                              image.shape()[1], steps.resize->height, steps.resize->width));
    }
  }
  batch = with_rank_of(port, batch, steps.channels_last);
  check_batch_fits(port, batch);
  return batch;
}

}  // namespace tinfer::cli
