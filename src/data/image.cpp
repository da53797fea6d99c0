#include "tinfer/image.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <filesystem>

#include "core/error.hpp"
#include "core/file.hpp"
#include "core/place.hpp"
#include "data/pixels.hpp"
#include "ops/image/codecs.hpp"

namespace tinfer {
namespace {

constexpr int64_t kByteValues = 256;

bool is_channel_count(std::optional<int64_t> size) { return size == 1 || size == 3; }

void check_step_size(const char* step, ImageSize size) {
  if (size.height < 1 || size.width < 1) {
    fail(ErrorCode::usage, "expected a positive size to {} to, got {}x{}", step, size.height, size.width);
  }
  check_image_size(size.height, size.width);
}

ImageSize resized_size(const Preprocessing& steps, const Shape& image) {
  if (steps.resize && steps.shorter_side) fail(ErrorCode::usage, "expected one size to resize to, got two");
  if (steps.resize) check_step_size("resize", *steps.resize);
  if (!steps.shorter_side) return steps.resize.value_or(ImageSize{image[0], image[1]});
  const int64_t side = *steps.shorter_side;
  check_step_size("resize", {side, side});
  const int64_t shorter = std::min(image[0], image[1]);
  return {side * image[0] / shorter, side * image[1] / shorter};
}

float value_for_channel(const std::vector<float>& values, const char* name, int64_t channel, int64_t channels) {
  if (values.size() == 1 || values.size() == channels) return values[channel % values.size()];
  fail(ErrorCode::usage, "{} has {} values, but the result has {} channel(s)", name, values.size(), channels);
}

void round_to_integers(std::span<float> values, const Preprocessing& steps) {
  // Past 24 bits, a float does not hold every integer.
  const auto count = static_cast<float>(1 << std::min<size_t>(8 * size_of(steps.dtype), 24));
  const float least = steps.dtype == DType::uint8 ? 0 : -count / 2;
  const float most = least + count - 1;
  const auto& codes = steps.quantization;
  for (float& value : values) {
    if (codes) value = std::clamp(std::nearbyint(value / codes->scale) + codes->zero_point, least, most);
    if (!(value >= least && value <= most && value == std::nearbyint(value))) {
      fail(ErrorCode::usage, "the scale, mean and deviation give {}, which {} cannot hold", value, steps.dtype);
    }
  }
}

/// What each byte becomes in each channel.
Tensor value_table(const Preprocessing& steps, int64_t channels) {
  Tensor table(DType::float32, {channels, kByteValues});
  for (int64_t c = 0; c < channels; ++c) {
    const float mean = value_for_channel(steps.mean, "the mean", c, channels);
    const float deviation = value_for_channel(steps.deviation, "the deviation", c, channels);
    if (deviation == 0 || !std::isfinite(steps.scale + mean + deviation)) {
      fail(ErrorCode::usage, "expected a finite scale, mean and deviation, and a deviation other than 0");
    }
    float* row = table.data<float>() + c * kByteValues;
    for (int byte = 0; byte < kByteValues; ++byte)
      row[byte] = (static_cast<float>(byte * steps.scale) - mean) / deviation;
  }
  switch (steps.dtype) {
    case DType::float16:
    case DType::bfloat16:
    case DType::float32:
    case DType::float64: break;
    case DType::uint8:
    case DType::int8:
    case DType::int16:
    case DType::int32:
    case DType::int64: round_to_integers(table.values<float>(), steps); break;
    default: fail(ErrorCode::unsupported, "an image cannot be made into {}", steps.dtype);
  }
  return table.cast(steps.dtype);
}

template <class Word>
void look_up_pixels(const Preprocessing& steps, const Tensor& image, const Tensor& table, std::byte* target) {
  const int64_t channels = image.shape()[2];
  const int64_t count = image.size() / channels;
  const int64_t step = steps.channels_last ? channels : 1;
  for (int64_t c = 0; c < channels; ++c) {
    const uint8_t* x = image.data<uint8_t>() + (steps.bgr ? channels - 1 - c : c);
    const Word* values = reinterpret_cast<const Word*>(table.raw()) + c * kByteValues;
    Word* y = reinterpret_cast<Word*>(target) + (steps.channels_last ? c : c * count);
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) y[i * step] = values[x[i * channels]];
  }
}

std::optional<float> metadata_number(const Model& model, const std::string& key) {
  const auto entry = model.metadata().find(key);
  if (entry == model.metadata().end()) return std::nullopt;
  const std::string& text = entry->second;
  float number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

}  // namespace

bool is_image_file(const std::string& path) {
  std::error_code ignored;
  try {
    // Looking into a pipe would use it up.
    return std::filesystem::is_regular_file(path, ignored) && is_png_or_jpeg(File::open(path)->head(8));
  } catch (const Error&) {
    return false;
  }
}

Tensor decode_image(std::span<const std::byte> bytes) {
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  require(is_png_or_jpeg(content), "expected a PNG or JPEG image");
  const DecodedImage image = decode_pixels(content);
  return turn_upright(image.pixels, exif_orientation(image.exif));
}

Tensor load_image(const std::string& path) {
  return at_place(path, [&] {
    const auto file = File::open(path);
    const std::string content = file->read(0, file->size());
    return decode_image(std::as_bytes(std::span(content)));
  });
}

Preprocessing Preprocessing::imagenet() {
  return {.channels = 3,
          .shorter_side = 256,
          .crop = ImageSize{224, 224},
          .scale = 1.0 / 255,
          .mean = {0.485F, 0.456F, 0.406F},
          .deviation = {0.229F, 0.224F, 0.225F}};
}

Preprocessing Preprocessing::fitted_to(const ValueInfo& input) const {
  Preprocessing steps = *this;
  if (input.dtype != DType::undefined) steps.dtype = input.dtype;
  if (!input.shape) return steps;
  const auto reject = [&] {
    fail("input '{}' is {}, but an image needs a height, a width and 1 or 3 channels", input.name, input);
  };
  const size_t rank = input.shape->size();
  if (input.kind != Value::Kind::tensor || rank < 3 || rank > 4) reject();
  std::array<std::optional<int64_t>, 3> sizes;
  for (size_t i = 0; i < 3; ++i) sizes[i] = (*input.shape)[rank - 3 + i].value;

  const bool first = is_channel_count(sizes[0]);
  const bool last = is_channel_count(sizes[2]);
  if (first != last) steps.channels_last = last;
  if (!first && !last && rank == 3) {  // A batch of grey images, with no axis for the channel.
    sizes[0] = 1;
    steps.channels_last = false;
  }
  if (!first && !last && sizes[0].has_value() != sizes[2].has_value()) steps.channels_last = sizes[0] > 1;
  if (steps.channels_last) std::ranges::rotate(sizes, sizes.begin() + 2);
  const auto [count, height, width] = sizes;
  if (count && !is_channel_count(count)) reject();
  steps.channels = count.value_or(channels);
  if (height && width && !crop && !resize) (shorter_side ? steps.crop : steps.resize) = ImageSize{*height, *width};
  return steps;
}

Preprocessing Preprocessing::fitted_to(const Model& model, size_t input) const {
  if (input >= model.inputs().size()) fail(ErrorCode::usage, "the model has no input {}", input);
  const ValueInfo& info = model.inputs()[input];
  Preprocessing steps = fitted_to(info);
  const auto step = metadata_number(model, info.name + ".scale");
  const auto zero_point = metadata_number(model, info.name + ".zero_point");
  if (step && zero_point) steps.quantization = {.scale = *step, .zero_point = *zero_point};
  return steps;
}

Shape Preprocessing::shape_for(const Shape& image) const {
  require(image.rank() == 3 && image[0] > 0 && image[1] > 0 && is_channel_count(image[2]),
          "expected an image of shape [H,W,1] or [H,W,3], got {}", image);
  check_image_size(image[0], image[1]);
  if (channels != 0 && !is_channel_count(channels))
    fail(ErrorCode::usage, "expected 1 or 3 channels, got {}", channels);
  const ImageSize size = crop.value_or(resized_size(*this, image));
  check_step_size("crop", size);
  const int64_t count = channels == 0 ? image[2] : channels;
  return channels_last ? Shape{size.height, size.width, count} : Shape{count, size.height, size.width};
}

Tensor Preprocessing::apply(const Tensor& image) const {
  const Shape shape = shape_for(image.shape());
  Tensor batch(dtype, {1, shape[0], shape[1], shape[2]});
  apply(image, batch, 0);
  return batch.reshaped(shape);
}

void Preprocessing::apply(const Tensor& image, Tensor& batch, int64_t index) const {
  require(image.dtype() == DType::uint8, "expected an image of uint8, got {}", image);
  const Shape shape = shape_for(image.shape());
  const int64_t items = batch.rank() == 4 ? batch.shape()[0] : 0;
  require(index >= 0 && index < items && batch.dtype() == dtype &&
              batch.shape() == Shape{items, shape[0], shape[1], shape[2]},
          "the image gives {}{}, which does not fit item {} of the batch {}", dtype, shape, index, batch);
  const int64_t count = shape[channels_last ? 2 : 0];
  const Tensor table = value_table(*this, count);
  const ImageSize resized = resized_size(*this, image.shape());
  // Grey is made before resizing and colour after it: the same bytes, for a third of the work.
  const Tensor source = with_channels(image, std::min(count, image.shape()[2]));
  const Tensor pixels = with_channels(resize_and_crop(source, resized, crop.value_or(resized)), count);
  std::byte* target = batch.raw() + index * (batch.bytes() / items);
  switch (size_of(dtype)) {
    case 1: return look_up_pixels<uint8_t>(*this, pixels, table, target);
    case 2: return look_up_pixels<uint16_t>(*this, pixels, table, target);
    case 4: return look_up_pixels<uint32_t>(*this, pixels, table, target);
    default: return look_up_pixels<uint64_t>(*this, pixels, table, target);
  }
}

}  // namespace tinfer
