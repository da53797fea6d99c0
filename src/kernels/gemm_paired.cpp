#include "kernels/gemm_paired.hpp"

#include <algorithm>
#include <array>
#include <span>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_paired.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
#if HWY_TARGET <= HWY_AVX2
namespace {

/// How far ahead of itself a tile fetches weights that no other tile reads.
constexpr int64_t kStreamedFloatsAhead = 1536;
/// Up to this many rows wait for the weights, and so take them in the order in which they lie.
constexpr int64_t kStreamingRows = 8;
/// A row is paired if it meets at least this share of the weights' mean energy. Its error then grows at most fourfold.
constexpr float kMinEnergyMet = 1.0F / 16;

constexpr int64_t kMaxThird = PairedLayout::kMaxThird;
constexpr int64_t kPairedColumns = PairedLayout::kPanelVectors * kLanes;
/// Half of the registers hold sums.
constexpr int kPairedRows = kRegisters / 2 / PairedLayout::kPanelVectors;

/// One block of the depth of a row of the left operand, scaled and reordered. Its fixed size, an odd number of
/// cache lines, lets one register address a whole tile.
struct alignas(kAlignment) PreparedRow {
  float scale;
  float start;  ///< Minus the sum of `a0 a1`.
  bool paired;
  alignas(kAlignment) float triples[3 * kMaxThird];  ///< `a0, a1, a2` for each step.
};
constexpr int64_t kRowFloats = sizeof(PreparedRow) / sizeof(float);

/// Calls `body(k, a0, a1, a2)` for each vector of the thirds of the `count` values at `from`.
template <class Body>
HWY_INLINE void for_each_triple(const float* from, int64_t count, int64_t third, const Body& body) {
  int64_t k = 0;
  for (; 2 * third + k + kLanes <= count; k += kLanes) {
    body(k, load(from + k), load(from + third + k), load(from + 2 * third + k));
  }
  for (; k < third; k += kLanes) {
    const auto part = [&](int64_t start) HWY_ATTR {
      return load(from + start + k, std::clamp<int64_t>(std::min(third, count - start) - k, 0, kLanes));
    };
    body(k, part(0), part(third), part(2 * third));
  }
}

HWY_INLINE Vector alternating_signs() { return hn::OddEven(broadcast(-1), broadcast(1)); }

/// Chooses how a row is multiplied, and its scale.
void measure_row(const float* from, int64_t count, int64_t third, const float* energies, PreparedRow& row) {
  Vector energy = zeros();
  Vector energy_met = zeros();
  Vector products = zeros();
  for_each_triple(from, count, third, [&](int64_t k, Vector a0, Vector a1, Vector a2) TINFER_INLINE_LAMBDA {
    const float* weights = energies + k;
    energy += a0 * a0 + a1 * a1 + a2 * a2;
    energy_met += hn::MulAdd(a0 * a0, load(weights),
                             hn::MulAdd(a1 * a1, load(weights + kMaxThird), a2 * a2 * load(weights + 2 * kMaxThird)));
    products = hn::MulAdd(a0, a1, products);
  });
  const float total = sum_of_lanes(energy);
  const float mean_square = total / static_cast<float>(count);
  const bool zero = total == 0 && std::all_of(from, from + count, [](float value) { return value == 0; });
  row.paired = (zero || is_moderate(mean_square)) && sum_of_lanes(energy_met) >= kMinEnergyMet * total;
  row.scale = !row.paired ? 1 : zero ? 0 : scale_for(mean_square);
  row.start = -sum_of_lanes(products * alternating_signs());
}

void scale_row(const float* from, int64_t count, int64_t third, PreparedRow& row) {
  const float inverse = row.scale == 0 ? 1 : 1 / row.scale;
  const Vector factor = broadcast(inverse);
  const Vector signed_factor = factor * alternating_signs();
  row.start *= inverse * inverse;
  for_each_triple(from, count, third, [&](int64_t k, Vector a0, Vector a1, Vector a2) TINFER_INLINE_LAMBDA {
    hn::StoreInterleaved3(a0 * factor, a1 * signed_factor, a2 * factor, kFloatTag, row.triples + 3 * k);
  });
}

/// `count` values of a row of the left operand from `first` on, copied to `buffer` if they are in several pieces.
const float* row_values(const Gemm& problem, int64_t row, int64_t first, int64_t count, float* buffer) {
  const GemmRows& a = problem.a;
  if (!a.table) return a.data + row * a.stride + first;
  const int64_t length = problem.b.depth / a.segments;
  const float* const* piece = a.table + row * a.segments + first / length;
  for (int64_t done = 0, offset = first % length; done < count; ++piece, offset = 0) {
    const int64_t run = std::min(length - offset, count - done);
    const float* from = *piece + offset;
    if (run == count) return from;
    for_each_vector(run,
                    [&](int64_t i, auto lanes) HWY_ATTR { store(load(from + i, lanes), buffer + done + i, lanes); });
    done += run;
  }
  return buffer;
}

/// One panel, over one block of the depth, against consecutive rows that are all paired or all not.
struct PairedStrip {
  const PreparedRow* rows;
  int64_t third;
  const float* b;
  Destination destination;
  Prefetcher prefetcher;
  bool streams;  ///< Whether one tile reads all the weights, in the order in which they lie.
};

/// Stops the compiler from moving the work on `sum` past this point. The pipes are full only in the written order.
HWY_INLINE void keep_in_order(Vector& sum) { asm volatile("" : "+v"(sum.raw)); }

template <int kRows, int kVectors>
class PairedTile : TileSums<kRows, kVectors> {
 public:
  static void run(PairedStrip& strip, int64_t count) {
    for (; count > 0; --count, strip.rows += kRows) {
      PairedTile tile;
      tile.prefetch(strip.destination);
      strip.rows->paired ? tile.multiply<true>(strip) : tile.multiply<false>(strip);
      tile.rescale(strip);
      tile.finish(strip.destination);
    }
  }

 private:
  static constexpr int64_t kWidth = kVectors * kLanes;

  template <bool kPaired>
  HWY_INLINE void multiply(PairedStrip& strip) {
    // The loop of a full tile has no cycle to spare for the choice.
    if (kRows == kPairedRows && !strip.streams) return multiply<kPaired, false>(strip);
    multiply<kPaired, true>(strip);
  }

  template <bool kPaired, bool kMayStream>
  HWY_INLINE void multiply(PairedStrip& strip) {
    const PreparedRow* rows = strip.rows;
    this->for_each_sum([&](Vector& sum, int row, int vector) TINFER_INLINE_LAMBDA {
      sum = kPaired ? broadcast(rows[row].start) - load(strip.b + kWidth + vector * kLanes) : zeros();
    });
    const float* b = strip.b + 2 * kWidth;
    Prefetcher prefetcher = strip.prefetcher;
    for (const float *a = rows->triples, *end = a + 3 * strip.third; a != end; a += 3, b += 3 * kWidth) {
      if (kMayStream && strip.streams) {
        TINFER_UNROLL
        for (int i = 0; i < 3 * kWidth; i += kAlignment / sizeof(float))
          __builtin_prefetch(b + kStreamedFloatsAhead + i);
      } else {
        prefetcher.step<kRows>();
      }
      step<kPaired>(a, b);
    }
    strip.prefetcher = prefetcher;
  }

  /// The plain products run a row ahead of the pairs, so that no sum is needed twice in quick succession. With too few
  /// registers for all the weights of a step, they all come first.
  template <bool kPaired>
  HWY_INLINE void step(const float* a, const float* b) {
    constexpr int kLead = kRegisters < 32 ? kRows : 1;
    TINFER_UNROLL
    for (int row = -kLead; row < kRows; ++row) {
      TINFER_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        const float* column = b + vector * kLanes;
        if (row + kLead < kRows) {
          Vector& sum = this->sums_[row + kLead][vector];
          sum = hn::MulAdd(broadcast(a[(row + kLead) * kRowFloats + 2]), load(column + 2 * kWidth), sum);
          keep_in_order(sum);
        }
        if (row < 0) continue;
        const Vector a0 = broadcast(a[row * kRowFloats]);
        const Vector a1 = broadcast(a[row * kRowFloats + 1]);
        const Vector b0 = load(column);
        const Vector b1 = load(column + kWidth);
        Vector& sum = this->sums_[row][vector];
        sum = kPaired ? hn::MulAdd(a0 + b1, a1 + b0, sum) : hn::MulAdd(a0, b0, hn::MulAdd(a1, b1, sum));
        keep_in_order(sum);
      }
    }
  }

  HWY_INLINE void rescale(const PairedStrip& strip) {
    const auto biases = this->biases(strip.destination);
    this->for_each_sum([&](Vector& sum, int row, int vector) TINFER_INLINE_LAMBDA {
      sum = hn::MulAdd(sum, broadcast(strip.rows[row].scale) * load(strip.b + vector * kLanes), biases[vector]);
    });
  }
};

constexpr auto kPairedTiles = tile_table<PairedTile, PairedLayout::kPanelVectors, kPairedRows>();

const float* panel_weights(const PackedMatrix& b, const PairedLayout& layout, int64_t column, int64_t block) {
  const int64_t width = std::min(kPairedColumns, round_up(b.columns - column, kLanes));
  return b.data + column * layout.column_floats() + block * layout.block_rows() * width;
}

/// One panel of the prepared rows, over one block of the depth.
HWY_INLINE void multiply_panel(const Gemm& problem, const PreparedRow* rows, const PairedLayout& layout, int64_t column,
                               int64_t block, const float* upcoming, bool streams) {
  const int64_t columns = std::min(kPairedColumns, problem.b.columns - column);
  const int64_t width = round_up(columns, kLanes);
  PairedStrip strip{.rows = rows,
                    .third = layout.third,
                    .b = panel_weights(problem.b, layout, column, block),
                    .destination = Destination(problem, column, columns, block == 0, block + 1 == layout.blocks),
                    .prefetcher = Prefetcher(upcoming, 3 * width, ceil_div(problem.rows, kPairedRows)),
                    .streams = streams};
  for (const PreparedRow* end = rows + problem.rows; strip.rows != end;) {
    const auto differs = [&](const PreparedRow& row) { return row.paired != strip.rows->paired; };
    const int64_t count = std::find_if(strip.rows, end, differs) - strip.rows;
    RowTiling(count, kPairedRows).run(kPairedTiles[width / kLanes - 1], strip);
  }
}

/// All columns of the prepared rows, over one block of the depth.
void multiply_prepared(const Gemm& problem, const PreparedRow* rows, const PairedLayout& layout, int64_t block) {
  const PackedMatrix& b = problem.b;
  for (int64_t column = 0; column < b.columns; column += kPairedColumns) {
    const float* upcoming = column + kPairedColumns < b.columns
                                ? panel_weights(b, layout, column, block) + kPairedColumns * layout.column_floats()
                                : panel_weights(b, layout, 0, block + 1 == layout.blocks ? 0 : block + 1);
    multiply_panel(problem, rows, layout, column, block, upcoming, false);
  }
}

/// The whole product of a few rows, which are prepared for one block after another.
void multiply_streaming(const Gemm& problem, const PreparedRow* rows, const PairedLayout& layout) {
  for (int64_t column = 0; column < problem.b.columns; column += kPairedColumns) {
    for (int64_t block = 0; block < layout.blocks; ++block) {
      const float* upcoming = panel_weights(problem.b, layout, column, block) + kStreamedFloatsAhead;
      multiply_panel(problem, rows + block * problem.rows, layout, column, block, upcoming,
                     problem.rows <= kPairedRows);
    }
  }
}

/// The steps of the depth that are taken at a time when zeros are skipped. Their weights fill the first-level cache.
constexpr int64_t kSparseSteps = 64;
constexpr int kSparsePanels = 4;

/// A bit for each step from `first` on that must be multiplied. A row that is not paired may meet infinite weights.
HWY_INLINE uint64_t nonzero_steps(const PreparedRow& row, int64_t first) {
  uint64_t steps = 0;
  TINFER_UNROLL
  for (int64_t i = 0; i < kSparseSteps; i += kLanes) {
    uint64_t bits = 0;
    hn::StoreMaskBits(kFloatTag, hn::Ne(load(row.triples + first + i), zeros()), reinterpret_cast<uint8_t*>(&bits));
    steps |= bits << i;
  }
  return row.paired ? steps : ~uint64_t{0};
}

/// Some panels side by side, over one block of the depth.
struct SparseStrip {
  std::span<const PreparedRow> rows;
  int64_t depth;
  const float* b;
  int64_t panel_stride;
  const float* upcoming;
  float* partial_sums;
  Destination destination;
};

/// One row at a time, since each has its own zeros. Every multiplication so has its own load.
template <int kPanels, int kPanelVectors>
class SparseTile : TileSums<1, kPanels * kPanelVectors> {
 public:
  static void run(SparseStrip strip) {
    const int64_t chunk = even_part(strip.depth, kSparseSteps);
    for (int64_t first = 0; first < strip.depth; first += chunk) {
      const int64_t count = std::min(chunk, strip.depth - first);
      const bool is_last = first + count == strip.depth;
      const float* b = strip.b + (2 + first) * kWidth;
      const float* upcoming = is_last ? strip.upcoming : b + chunk * kWidth;
      const int64_t share = round_up(ceil_div((chunk + 2) * kWidth, std::ssize(strip.rows)), kLine);
      float* partial = strip.partial_sums;
      // Finding the next row's steps early lets the end of its loop be known early.
      uint64_t next = nonzero_steps(strip.rows[0], first);
      for (const PreparedRow& row : strip.rows) {
        const uint64_t steps = next & ~uint64_t{0} >> (kSparseSteps - count);
        if (&row != &strip.rows.back()) next = nonzero_steps((&row)[1], first);
        for (const float* end = upcoming + share; upcoming < end; upcoming += kLine) {
          TINFER_UNROLL
          for (int panel = 0; panel < kPanels; ++panel) __builtin_prefetch(upcoming + panel * strip.panel_stride, 0, 2);
        }
        TINFER_UNROLL
        for (int64_t i = 0; i <= kSparseSteps; i += kLine) __builtin_prefetch(row.triples + 2 * kRowFloats + first + i);
        SparseTile tile;
        if (is_last) tile.prefetch(strip.destination);
        tile.for_each_sum([&](Vector& sum, int, int i)
                              TINFER_INLINE_LAMBDA { sum = first == 0 ? zeros() : load(partial + i * kLanes); });
        tile.multiply(row.triples + first, steps, b, strip.panel_stride);
        if (is_last) {
          tile.rescale(row, strip);
          tile.finish(strip.destination);
        } else {
          tile.for_each_sum([&](Vector& sum, int, int i) TINFER_INLINE_LAMBDA { store(sum, partial + i * kLanes); });
        }
        partial += kPanels * kWidth;
      }
    }
  }

 private:
  static constexpr int64_t kWidth = kPanelVectors * kLanes;
  static constexpr int64_t kLine = kAlignment / sizeof(float);

  static HWY_INLINE Vector weights(const float* b, int64_t panel_stride, int i) {
    return load(b + i / kPanelVectors * panel_stride + i % kPanelVectors * kLanes);
  }

  HWY_INLINE void multiply(const float* a, uint64_t steps, const float* b, int64_t panel_stride) {
    for (; steps != 0; steps &= steps - 1) {
      const int64_t k = std::countr_zero(steps);
      this->for_each_sum([&](Vector& sum, int, int i) TINFER_INLINE_LAMBDA {
        sum = hn::MulAdd(broadcast(a[k]), weights(b + k * kWidth, panel_stride, i), sum);
      });
    }
  }

  HWY_INLINE void rescale(const PreparedRow& row, const SparseStrip& strip) {
    const auto biases = this->biases(strip.destination);
    this->for_each_sum([&](Vector& sum, int, int i) TINFER_INLINE_LAMBDA {
      sum = hn::MulAdd(sum, broadcast(row.scale) * weights(strip.b, strip.panel_stride, i), biases[i]);
    });
  }
};

/// As `multiply_prepared`, but plainly and only where the rows are not zero.
void multiply_sparse(const Gemm& problem, const PreparedRow* rows, const PairedLayout& layout, int64_t block,
                     float* partial_sums) {
  const PackedMatrix& b = problem.b;
  const bool is_last = block + 1 == layout.blocks;
  for (int64_t column = 0, columns = 0; column < b.columns; column += columns) {
    const bool is_wide = b.columns - column >= kSparsePanels * kPairedColumns;
    columns = is_wide ? kSparsePanels * kPairedColumns : std::min(kPairedColumns, b.columns - column);
    const int64_t width = std::min(kPairedColumns, round_up(columns, kLanes));
    const float* weights = b.data + column * layout.column_floats() + block * layout.block_rows() * width;
    const auto run = is_wide          ? SparseTile<kSparsePanels, 2>::run
                     : width > kLanes ? SparseTile<1, 2>::run
                                      : SparseTile<1, 1>::run;
    run({.rows = std::span(rows, problem.rows),
         .depth = 3 * layout.third,
         .b = weights,
         .panel_stride = kPairedColumns * layout.column_floats(),
         .upcoming = column + columns < b.columns
                         ? weights + columns * layout.column_floats()
                         : b.data + (is_last ? 0 : block + 1) * layout.block_rows() * kPairedColumns,
         .partial_sums = partial_sums,
         .destination = Destination(problem, column, columns, block == 0, is_last)});
  }
}

/// `buffer` has room for one block of a row.
void prepare_rows(const Gemm& problem, const PairedLayout& layout, int64_t block, float* buffer, PreparedRow* rows) {
  const int64_t first = block * 3 * layout.third;
  const int64_t count = std::min(3 * layout.third, problem.b.depth - first);
  for (int64_t row = 0; row < problem.rows; ++row) {
    if (!problem.a.table && row + 2 < problem.rows) {
      const float* later = problem.a.from_row(row + 2).data + first;
      for (int64_t k = 0; k < count; k += kLanes) __builtin_prefetch(later + k);
    }
    const float* values = row_values(problem, row, first, count, buffer);
    measure_row(values, count, layout.third, problem.b.energies + block * PairedLayout::kEnergies, rows[row]);
    scale_row(values, count, layout.third, rows[row]);
  }
}

}  // namespace

void gemm_paired(const Gemm& problem, Scratch& scratch) {
  const PairedLayout layout(problem.b.depth);
  const int64_t block_depth = 3 * layout.third;
  const Scratch::Frame frame(scratch);
  float* buffer = scratch.take<float>(block_depth);
  if (problem.rows > 0 && problem.rows <= kStreamingRows && !problem.sparse) {
    auto* rows = scratch.take<PreparedRow>(layout.blocks * problem.rows);
    for (int64_t block = 0; block < layout.blocks; ++block) {
      prepare_rows(problem, layout, block, buffer, rows + block * problem.rows);
    }
    return multiply_streaming(problem, rows, layout);
  }
  const int64_t limit = std::min<int64_t>(kLeftBlockFloats / block_depth, 256);
  const int64_t block_rows = round_up(even_part(problem.rows, limit), kPairedRows);
  auto* rows = scratch.take<PreparedRow>(block_rows);
  float* partial_sums = scratch.take<float>(problem.sparse ? block_rows * kSparsePanels * kPairedColumns : 0);
  for (int64_t first_row = 0; first_row < problem.rows; first_row += block_rows) {
    const Gemm part = problem.row_slice(first_row, std::min(block_rows, problem.rows - first_row));
    for (int64_t block = 0; block < layout.blocks; ++block) {
      prepare_rows(part, layout, block, buffer, rows);
      problem.sparse ? multiply_sparse(part, rows, layout, block, partial_sums)
                     : multiply_prepared(part, rows, layout, block);
    }
  }
}

#else

void gemm_paired(const Gemm&, Scratch&) {}

#endif
}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void gemm_paired(const Gemm& problem, Scratch& scratch) { TINFER_DISPATCH(gemm_paired)(problem, scratch); }

}  // namespace tinfer::kernels
#endif
