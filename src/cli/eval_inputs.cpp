#include "cli/eval_inputs.hpp"

#include <fmt/core.h>

#include <array>

#include "cli/elements.hpp"
#include "cli/fit.hpp"
#include "cli/log.hpp"
#include "tinfer/error.hpp"

namespace tinfer::cli {
namespace {

constexpr const char* kByteNote = "bytes are divided by 255, to lie from 0 to 1; --scale, --mean and --std change that";

bool has_rank(const ValueInfo& input, size_t rank) { return input.shape && input.shape->size() == rank; }

Shape shape_with_channels(const Samples& samples, bool last) {
  const Shape& s = samples.tensor.shape();
  if (last == samples.channels_last) return s;
  return last ? Shape{s[0], s[2], s[3], s[1]} : Shape{s[0], s[3], s[1], s[2]};
}

Samples with_channels(const Samples& samples, bool last) {
  if (last == samples.channels_last) return samples;
  const Shape shape = shape_with_channels(samples, last);
  if (shape[last ? 3 : 1] == 1) return {samples.tensor.reshaped(shape), last};
  return {move_channels(samples.tensor, /*to_front=*/!last), last};
}

Tensor divided_by_255(const Tensor& bytes) {
  std::array<float, 256> table{};
  for (size_t byte = 0; byte < table.size(); ++byte) table[byte] = static_cast<float>(byte) / 255;
  Tensor result(DType::float32, bytes.shape());
  auto* to = result.data<float>();
  for (const uint8_t byte : bytes.values<uint8_t>()) *to++ = table[byte];
  return result;
}

Samples preprocess_each(const Samples& samples, const Preprocessing& steps) {
  const Tensor images = with_channels(samples, true).tensor;
  const Shape image = images.shape().slice(1, 4);
  const Shape item = steps.shape_for(image);
  Tensor batch(steps.dtype, {images.shape()[0], item[0], item[1], item[2]});
  for (int64_t i = 0; i < images.shape()[0]; ++i) {
    steps.apply(Tensor::view(DType::uint8, image, images.raw() + i * image.product()), batch, i);
  }
  return {batch, steps.channels_last};
}

/// The scale, mean and deviation of `steps`, on numbers of any type and shape.
Tensor normalized(const Samples& samples, const Preprocessing& steps) {
  const Shape& shape = samples.tensor.shape();
  const size_t channels = shape.rank() == 4 ? shape[samples.channels_last ? 3 : 1] : 1;
  const size_t stride = shape.rank() == 4 && !samples.channels_last ? shape.product(2, 4) : 1;
  for (const size_t count : {steps.mean.size(), steps.deviation.size()}) {
    if (count == 1 || count == channels) continue;
    throw Error(ErrorCode::usage, fmt::format("--mean and --std expect 1 or {} values, got {}", channels, count));
  }
  Tensor result = samples.tensor.cast(DType::float32).copy();
  size_t offset = 0;
  for (float& value : result.values<float>()) {
    const size_t plane = offset++ / stride;
    value = (static_cast<float>(value * steps.scale) - steps.mean[plane % steps.mean.size()]) /
            steps.deviation[plane % steps.deviation.size()];
  }
  return result;
}

Tensor padded(const Tensor& batch, int64_t size) {
  Shape shape = batch.shape();
  shape[0] = size;
  Tensor result = Tensor::zeros(batch.dtype(), shape);
  Tensor::view(batch.dtype(), batch.shape(), result.raw()).assign(batch);
  return result;
}

bool changes_pixels(const ImageOptions& flags) {
  return !flags.preset.empty() || !flags.resize.empty() || !flags.crop.empty() || flags.bgr;
}

}  // namespace

BatchFitter::BatchFitter(const Model& model, size_t input, const EvalOptions& options)
    : model_(model), index_(input), input_(model.inputs()[input]), options_(options) {}

/// What the flags ask for on images of bytes.
Preprocessing BatchFitter::image_steps() const {
  ImageOptions flags = options_.images;
  if (!gives_range(flags) && size_of(input_.dtype) > 1) flags.scale = is_floating(input_.dtype) ? "1/255" : "1";
  if (has_rank(input_, 4)) return preprocessing_for(flags, model_, index_);
  Preprocessing steps = steps_of_flags(flags);
  steps.channels_last = flags.layout != "nchw";
  return steps;
}

Dataset BatchFitter::open(const std::string& path) {
  const ImageOptions& flags = options_.images;
  Dataset data = Dataset::open(path);
  preprocessed_ = data.format() == "folder" && has_rank(input_, 4);
  if (preprocessed_) return Dataset::open(path, {.preprocessing = std::make_shared<Preprocessing>(image_steps())});
  flagged_ = changes_pixels(flags) || gives_range(flags) || !flags.mean.empty() || !flags.deviation.empty();
  if (changes_pixels(flags) || (flagged_ && !is_floating(input_.dtype))) steps_ = image_steps();
  return data;
}

std::optional<int64_t> BatchFitter::fixed_batch() const {
  return input_.shape && !input_.shape->empty() ? input_.shape->front().value : std::nullopt;
}

/// Whether the model takes samples of this shape. The batch size does not count.
bool BatchFitter::accepts(const Shape& shape) const {
  if (!input_.shape) return true;
  if (input_.shape->size() != shape.size()) return false;
  for (int axis = 1; axis < shape.rank(); ++axis) {
    if ((*input_.shape)[axis].value.value_or(shape[axis]) != shape[axis]) return false;
  }
  return true;
}

/// `shape`, or the first other one for the same elements that the model takes.
Shape BatchFitter::input_shape(const Shape& shape) const {
  const int64_t size = shape.product(1, shape.rank());
  std::vector<Shape> candidates{shape, {shape[0], size}};
  if (shape.rank() == 4 && shape[1] == 1) candidates.push_back({shape[0], shape[2], shape[3]});
  if (shape.rank() == 4 && shape[3] == 1) candidates.push_back(shape.slice(0, 3));
  if (shape.rank() == 2 && input_.shape && !input_.shape->empty()) {
    Shape declared{shape[0]};
    for (const Dimension& axis : std::span(*input_.shape).subspan(1)) declared.push_back(axis.value.value_or(1));
    if (declared.product(1, declared.rank()) == size) candidates.push_back(declared);
  }
  const auto found = std::ranges::find_if(candidates, [&](const Shape& candidate) { return accepts(candidate); });
  return found == candidates.end() ? shape : *found;
}

Samples BatchFitter::view(const Batch& batch) const {
  const Shape& shape = batch.images.shape();
  if (batch.layout == BatchLayout::nhw || (shape.rank() == 3 && has_rank(input_, 4))) {
    return {batch.images.reshaped({shape[0], 1, shape[1], shape[2]})};
  }
  if (shape.rank() != 2) return {batch.images, batch.layout == BatchLayout::nhwc};
  // Flat rows are taken to be in the model's own order.
  const Shape unfolded = input_shape(shape);
  return {batch.images.reshaped(unfolded), unfolded.rank() == 4 && unfolded[3] < unfolded[1]};
}

Samples BatchFitter::scaled(Samples samples, bool quiet) const {
  const Tensor& tensor = samples.tensor;
  const bool bytes = tensor.dtype() == DType::uint8;
  const bool divides = (bytes || preprocessed_) && is_floating(input_.dtype) && !gives_range(options_.images);
  if (divides && !quiet) log_warning(kByteNote);
  if (preprocessed_) return samples;
  if (!flagged_) {
    if (divides) samples.tensor = divided_by_255(tensor).cast(input_.dtype);
    return samples;
  }
  if (steps_ && bytes && tensor.rank() == 4) return preprocess_each(samples, *steps_);
  if (changes_pixels(options_.images)) {
    throw Error(ErrorCode::usage,
                "--preprocess, --resize, --center-crop and --bgr need images of bytes, got " + to_string(tensor));
  }
  Preprocessing steps = steps_of_flags(options_.images);
  if (divides) steps.scale = 1.0 / 255;
  return {normalized(samples, steps), samples.channels_last};
}

bool BatchFitter::wants_channels_last(const Samples& samples) const {
  if (!options_.images.layout.empty()) return options_.images.layout == "nhwc";
  const bool other = !samples.channels_last;
  const bool swap = !accepts(samples.tensor.shape()) && accepts(shape_with_channels(samples, other));
  return swap ? other : samples.channels_last;
}

Samples BatchFitter::prepare(const Batch& batch, bool quiet) const {
  Samples samples = scaled(view(batch), quiet);
  if (samples.tensor.rank() == 4 && samples.tensor.size() > 0 && samples.tensor.dtype() != DType::string) {
    samples = with_channels(samples, wants_channels_last(samples));
  }
  if (!accepts(input_shape(samples.tensor.shape()))) {
    throw Error(
        ErrorCode::invalid,
        fmt::format("{}: input '{}' is {}, but a sample is {}; --resize fits images to a size", options_.data,
                    input_.name, to_string(input_), to_string(batch.images.shape().slice(1, batch.images.rank()))));
  }
  samples.tensor = fit_input(samples.tensor, {.name = input_.name, .dtype = input_.dtype}, options_.fit, quiet);
  return samples;
}

Tensor BatchFitter::finish(Samples samples, const Augmentation& augmentation, int64_t first_index) const {
  if (changes_images(augmentation)) {
    const Tensor augmented = augment(with_channels(samples, false).tensor, augmentation, first_index);
    samples = with_channels({augmented}, samples.channels_last);
  }
  const Tensor input = samples.tensor.reshaped(input_shape(samples.tensor.shape()));
  const int64_t size = fixed_batch().value_or(0);
  return size > input.shape()[0] ? padded(input, size) : input;
}

}  // namespace tinfer::cli
