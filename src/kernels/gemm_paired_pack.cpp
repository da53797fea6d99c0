#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/gemm_paired.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_paired_pack.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
#if HWY_TARGET <= HWY_AVX2
namespace {

/// Some rows of a plainly packed panel, and zeros after them.
struct PlainRows {
  HWY_INLINE Vector at(int64_t k, int64_t column) const {
    return k < count ? load(data + k * width + column) : zeros();
  }

  const float* data;
  int64_t width;
  int64_t count;
};

/// Writes the scales of a vector of columns. That of a column of zeros is zero, which makes its results exact.
void write_column_scales(const PlainRows& rows, int64_t column, float* scales) {
  Vector energy = zeros();
  Vector largest = zeros();
  for (int64_t k = 0; k < rows.count; ++k) {
    const Vector weight = rows.at(k, column);
    energy = hn::MulAdd(weight, weight, energy);
    largest = hn::Max(largest, hn::Abs(weight));
  }
  float sums[kLanes];
  store(energy, sums);
  store(largest, scales);
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    const float mean_square = std::max(sums[lane] / static_cast<float>(rows.count), 0x1p-80F);
    if (scales[lane] != 0 || sums[lane] != 0) scales[lane] = is_moderate(mean_square) ? scale_for(mean_square) : 1;
  }
}

void pair_columns(const PlainRows& rows, int64_t column, int64_t third, float* to, int64_t width) {
  write_column_scales(rows, column, to);
  const Vector scale = load(to);
  const Vector factor = hn::IfThenZeroElse(hn::Eq(scale, zeros()), broadcast(1) / scale);
  Vector signed_factor = factor;
  Vector products = zeros();
  for (int64_t k = 0; k < third; ++k, signed_factor = hn::Neg(signed_factor)) {
    const Vector b0 = rows.at(k, column) * factor;
    const Vector b1 = rows.at(third + k, column) * signed_factor;
    products = hn::MulAdd(b0, b1, products);
    float* triple = to + (2 + 3 * k) * width;
    store(b0, triple);
    store(b1, triple + width);
    store(rows.at(2 * third + k, column) * factor, triple + 2 * width);
  }
  store(products, to + width);
}

/// Rewrites one plainly packed panel, and adds its energy at each step of its depth.
void pair_panel(const PlainRows& panel, float* paired, float* energies) {
  constexpr int64_t kColumns = PairedLayout::kPanelVectors * kLanes;
  const PairedLayout layout(panel.count);
  for (int64_t block = 0; block < layout.blocks; ++block) {
    const int64_t first = block * 3 * layout.third;
    const PlainRows rows{.data = panel.data + first * panel.width,
                         .width = panel.width,
                         .count = std::min(3 * layout.third, panel.count - first)};
    for (int64_t k = 0; k < rows.count; ++k) {
      Vector energy = zeros();
      for (int64_t column = 0; column < rows.width; column += kLanes) {
        energy = hn::MulAdd(rows.at(k, column), rows.at(k, column), energy);
      }
      energies[first + k] += sum_of_lanes(energy);
    }
    for (int64_t column = 0; column < rows.width; column += kLanes) {
      const int64_t start = column - column % kColumns;
      const int64_t width = std::min(kColumns, rows.width - start);
      float* to = paired + start * layout.column_floats() + block * layout.block_rows() * width;
      pair_columns(rows, column, layout.third, to + column - start, width);
    }
  }
}

/// Writes a block's energies relative to their mean. NaN sends every row the plain way.
void write_energies(const PairedLayout& layout, const float* energies, int64_t count, float* to) {
  const float mean = std::accumulate(energies, energies + count, 0.0F) / static_cast<float>(count);
  // No column's mean square is above this one, so none is too large; one that is too small counts for nothing.
  const float factor = is_moderate(mean) && is_moderate(mean * 0x1p-40F) ? 1 / mean : NAN;
  std::fill_n(to, PairedLayout::kEnergies, 0.0F);
  for (int64_t k = 0; k < count; ++k) {
    to[k / layout.third * PairedLayout::kMaxThird + k % layout.third] = energies[k] * factor;
  }
}

}  // namespace

void pack_paired(int64_t depth, int64_t columns, float* weights, ThreadPool& pool, PackColumns pack_columns) {
  const PairedLayout layout(depth);
  const int64_t panels = ceil_div(columns, kPackedColumnStep);
  const Scratch::Frame frame(pool.scratch());
  float* energies = pool.scratch().take<float>(panels * depth);
  pool.for_each(panels, [&](int64_t panel, Scratch& scratch) HWY_ATTR {
    const int64_t first = panel * kPackedColumnStep;
    const int64_t count = std::min(kPackedColumnStep, columns - first);
    float* plain = scratch.take<float>(packed_size(depth, count));
    pack_columns(first, count, plain, scratch);
    std::fill_n(energies + panel * depth, depth, 0.0F);
    for (int64_t column = 0; column < count; column += kPanelColumns) {
      const int64_t width = round_up(std::min(kPanelColumns, count - column), kLanes);
      pair_panel({.data = plain + column * depth, .width = width, .count = depth},
                 weights + layout.size(first + column), energies + panel * depth);
    }
  });
  // Narrower vectors leave some of the room unused.
  std::fill(weights + layout.size(0) + round_up(columns, kLanes) * layout.column_floats(),
            weights + layout.size(columns), 0.0F);
  for (int64_t panel = 1; panel < panels; ++panel) {
    for (int64_t k = 0; k < depth; ++k) energies[k] += energies[panel * depth + k];
  }
  for (int64_t block = 0; block < layout.blocks; ++block) {
    const int64_t first = block * 3 * layout.third;
    write_energies(layout, energies + first, std::min(3 * layout.third, depth - first),
                   weights + block * PairedLayout::kEnergies);
  }
}

#else

void pack_paired(int64_t, int64_t, float*, ThreadPool&, PackColumns) {}

#endif
}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void pack_paired(int64_t depth, int64_t columns, float* weights, ThreadPool& pool, PackColumns pack_columns) {
  TINFER_DISPATCH(pack_paired)(depth, columns, weights, pool, pack_columns);
}

}  // namespace tinfer::kernels
#endif
