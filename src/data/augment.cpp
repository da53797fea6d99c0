#include "tinfer/augment.hpp"

#include <cstdlib>
#include <cstring>

#include "core/error.hpp"
#include "data/sample_random.hpp"

namespace tinfer {
namespace {

/// The largest value of each choice.
AugmentationDraw largest_draw(const Shape& shape, const Augmentation& augmentation) {
  require(shape.rank() == 4 && std::ranges::min(shape) >= 0, "expected a batch of rank 4, as [N,C,H,W], got {}", shape);
  const auto [flip, crop, cutout, seed] = augmentation;
  const int64_t height = shape[2];
  const int64_t width = shape[3];
  const int64_t side = std::min({height, width, int64_t{INT32_MAX}});
  require(crop == 0 || (crop > 0 && crop < side), "expected a crop padding from 0 to {} for images of {}x{}, got {}",
          std::max<int64_t>(side - 1, 0), height, width, crop);
  require(cutout >= 0 && cutout <= side, "expected a cutout square from 0 to {} for images of {}x{}, got {}", side,
          height, width, cutout);
  return {flip, 2 * crop, 2 * crop, cutout > 0 ? height - cutout : 0, cutout > 0 ? width - cutout : 0};
}

void check_draw(const AugmentationDraw& draw, const AugmentationDraw& largest) {
  const auto check = [](const char* name, int64_t value, int64_t most) {
    require(value >= 0 && value <= most, "expected {} from 0 to {}, got {}", name, most, value);
  };
  check("flip", draw.flip, largest.flip);
  check("crop_top", draw.crop_top, largest.crop_top);
  check("crop_left", draw.crop_left, largest.crop_left);
  check("cutout_top", draw.cutout_top, largest.cutout_top);
  check("cutout_left", draw.cutout_left, largest.cutout_left);
}

/// The pixel that reflection puts at `position`, which may lie beyond either edge.
int64_t reflected_pixel(int64_t position, int64_t size) { return size - 1 - std::abs(size - 1 - std::abs(position)); }

void gather_pixels(const std::byte* row, std::span<const int64_t> columns, size_t size, std::byte* to) {
  const auto gather = [&](auto bytes) {
    for (size_t x = 0; x < columns.size(); ++x) std::memcpy(to + x * bytes, row + columns[x] * bytes, bytes);
  };
  if (size == 1) return gather(std::integral_constant<size_t, 1>());
  if (size == 4) return gather(std::integral_constant<size_t, 4>());
  gather(size);
}

}  // namespace

std::vector<AugmentationDraw> draw_augmentations(const Shape& shape, const Augmentation& augmentation,
                                                 uint64_t first_index) {
  const AugmentationDraw largest = largest_draw(shape, augmentation);
  std::vector<AugmentationDraw> draws(shape[0]);
  for (AugmentationDraw& draw : draws) {
    SampleRandom random(augmentation.seed, first_index++);
    draw = {.flip = random.up_to(largest.flip) == 1,
            .crop_top = random.up_to(largest.crop_top),
            .crop_left = random.up_to(largest.crop_left),
            .cutout_top = random.up_to(largest.cutout_top),
            .cutout_left = random.up_to(largest.cutout_left)};
  }
  return draws;
}

Tensor augment(const Tensor& batch, const Augmentation& augmentation, std::span<const AugmentationDraw> draws) {
  const Shape& shape = batch.shape();
  const AugmentationDraw largest = largest_draw(shape, augmentation);
  require(batch.dtype() != DType::string, "expected a batch of numbers, got {}", batch);
  require(std::ssize(draws) == shape[0], "expected a draw for each of {} samples, got {}", shape[0], draws.size());
  for (const AugmentationDraw& draw : draws) check_draw(draw, largest);
  Tensor result(batch.dtype(), shape);
  if (result.size() == 0) return result;

  const int64_t height = shape[2];
  const int64_t width = shape[3];
  const size_t size = size_of(batch.dtype());
  const size_t row_bytes = width * size;
  std::vector<int64_t> columns(width);
  const std::byte* plane = batch.raw();
  std::byte* row = result.raw();
  for (const AugmentationDraw& draw : draws) {
    for (int64_t x = 0; x < width; ++x) {
      const int64_t column = reflected_pixel(x + draw.crop_left - augmentation.crop, width);
      columns[x] = draw.flip ? width - 1 - column : column;
    }
    for (int64_t channel = 0; channel < shape[1]; ++channel, plane += height * row_bytes) {
      for (int64_t y = 0; y < height; ++y, row += row_bytes) {
        gather_pixels(plane + reflected_pixel(y + draw.crop_top - augmentation.crop, height) * row_bytes, columns, size,
                      row);
        if (y >= draw.cutout_top && y < draw.cutout_top + augmentation.cutout) {
          std::memset(row + draw.cutout_left * size, 0, augmentation.cutout * size);
        }
      }
    }
  }
  return result;
}

Tensor augment(const Tensor& batch, const Augmentation& augmentation, uint64_t first_index) {
  return augment(batch, augmentation, draw_augmentations(batch.shape(), augmentation, first_index));
}

}  // namespace tinfer
