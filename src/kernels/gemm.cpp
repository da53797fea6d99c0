#include "kernels/gemm.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/gemm_paired.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/bf16-inl.hpp"
#include "kernels/curves-inl.hpp"
#include "kernels/gemm_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// The deepest block. With it, a strip of weights and the one being fetched fit in the second-level cache.
constexpr int64_t kMaxBlockDepth = 768;
/// Weights this few stay in the cache themselves, so the result is best written a few whole rows at a time.
constexpr int64_t kResidentWeights = 32 << 10;

/// In a shallower tile, prefetching the result costs more than it saves.
constexpr int64_t kDepthThatHidesPrefetches = 64;

/// Rows of up to this length that lie end to end are rounded to bfloat16 as one.
constexpr int64_t kShortRow = 256;

/// One panel, over one block of the depth, against consecutive rows.
struct Strip {
  GemmRows a;
  int64_t segment_length;
  int64_t first_segment;
  int64_t first_offset;  ///< Within the first segment.
  int64_t depth;
  const float* b;
  Destination destination;
  Prefetcher prefetcher;
  const Curve* curve = nullptr;  ///< In place of the activation of the destination.
};

/// In place: reading back the whole of a changed copy would wait until all earlier stores have reached the cache.
HWY_INLINE void skip_rows(GemmRows& a, int64_t count) {
  if (a.table) {
    a.table += count * a.segments;
  } else {
    a.data += count * a.stride;
  }
}

template <int kRows, int kVectors, bool kBf16>
class PlainTile : TileSums<kRows, kVectors> {
 public:
  static void run(Strip& strip, int64_t count) {
    for (; count > 0; --count) {
      PlainTile tile;
      if (strip.depth >= kDepthThatHidesPrefetches) tile.prefetch(strip.destination);
      tile.start(strip.destination);
      tile.multiply(strip);
      tile.conclude(strip);
      skip_rows(strip.a, kRows);
    }
  }

  /// A lone row against two panels at once, since the sums of one are too few to hide the latency of their products.
  static HWY_NOINLINE void run_together(Strip& left, Strip& right) {
    PlainTile first;
    PlainTile second;
    first.start(left.destination);
    second.start(right.destination);
    const float* a = left.a.data;
    for (int64_t k = 0; k < left.depth; ++k) {
      TINFER_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        const int64_t at = (k * kVectors + i) * kLanes;
        first.sums_[0][i] = multiply_add<kBf16>(broadcast(a[k]), load(left.b + at), first.sums_[0][i]);
        second.sums_[0][i] = multiply_add<kBf16>(broadcast(a[k]), load(right.b + at), second.sums_[0][i]);
      }
    }
    first.conclude(left);
    second.conclude(right);
  }

 private:
  HWY_INLINE void start(const Destination& destination) {
    const auto biases = this->biases(destination);
    this->for_each_sum([&](Vector& sum, int, int vector) TINFER_INLINE_LAMBDA { sum = biases[vector]; });
  }

  HWY_INLINE void conclude(Strip& strip) {
    if (const Curve* curve = strip.curve; kBf16 && curve) {
      this->for_each_sum([&](Vector& sum, int, int) TINFER_INLINE_LAMBDA { sum = follow_curve(*curve, sum); });
    }
    this->finish(strip.destination);
  }

  HWY_INLINE void multiply(Strip& strip) {
    const float* b = strip.b;
    Prefetcher prefetcher = strip.prefetcher;
    int64_t offset = strip.first_offset;
    for (int64_t segment = strip.first_segment, left = strip.depth; left > 0; ++segment, offset = 0) {
      const int64_t end = std::min(strip.segment_length, offset + left);
      left -= end - offset;
      // The index counts up to zero, which saves a register and a comparison.
      const float* a[kRows];
      TINFER_UNROLL
      for (int row = 0; row < kRows; ++row) {
        a[row] = end + (strip.a.table ? strip.a.table[row * strip.a.segments + segment]
                                      : strip.a.data + row * strip.a.stride);
      }
      for (int64_t k = offset - end; k != 0; ++k, b += kVectors * kLanes) {
        prefetcher.step<kRows>();
        this->for_each_sum([&](Vector& sum, int row, int vector) TINFER_INLINE_LAMBDA {
          sum = multiply_add<kBf16>(broadcast(a[row][k]), load(b + vector * kLanes), sum);
        });
      }
    }
    strip.prefetcher = prefetcher;
  }
};

template <bool kBf16>
struct PlainTiles {
  template <int kRows, int kVectors>
  using Tile = PlainTile<kRows, kVectors, kBf16>;
  static constexpr auto kTable = tile_table<Tile, kPanelVectors>();
};

/// All rows and columns over `depth` steps from `first` on. Rows of bfloat16 hold only those steps.
template <bool kBf16>
void multiply_block(const Gemm& problem, int64_t first, int64_t depth) {
  const PackedMatrix& b = problem.b;
  const bool is_last = first + depth == b.depth;
  const int64_t segment_length = problem.a.table ? b.depth / problem.a.segments : b.depth;
  const int64_t first_segment = first == 0 ? 0 : first / segment_length;
  const int64_t panels = ceil_div(b.columns, kPanelColumns);
  const auto column_of = [&](int64_t panel) {
    return (problem.backwards ? panels - 1 - panel : panel) * kPanelColumns;
  };
  const auto vectors_of = [&](int64_t panel) {
    return ceil_div(std::min(kPanelColumns, b.columns - column_of(panel)), kLanes);
  };
  const auto strip_of = [&](int64_t panel, int64_t tiles) TINFER_INLINE_LAMBDA {
    const int64_t column = column_of(panel);
    const int64_t columns = std::min(kPanelColumns, b.columns - column);
    const int64_t width = round_up(columns, kLanes);
    const float* weights = b.data + column * b.depth + first * width;
    const float* upcoming = panel + 1 < panels ? weights + (problem.backwards ? -kPanelColumns : width) * b.depth
                                               : b.data + (is_last ? 0 : first + depth) * kPanelColumns;
    int64_t floats_per_step = width;
    if (problem.upcoming.data) {
      floats_per_step = std::min(ceil_div(problem.upcoming.size, panels * depth), tiles * 16);
      upcoming = problem.upcoming.data + panel * depth * floats_per_step;
    }
    Strip strip{.a = problem.a,
                .segment_length = segment_length,
                .first_segment = first_segment,
                .first_offset = kBf16 ? 0 : first - first_segment * segment_length,
                .depth = depth,
                .b = weights,
                .destination = Destination(problem, column, columns, first == 0, is_last),
                .prefetcher = Prefetcher(upcoming, floats_per_step, tiles)};
    if (kBf16 && !strip.destination.addend) strip.curve = curve_of(strip.destination.activation);
    if (strip.curve) strip.destination.activation = {};
    return strip;
  };
  for (int64_t panel = 0; panel < panels; ++panel) {
    const int64_t vectors = vectors_of(panel);
    const RowTiling tiling(problem.rows, tile_rows(static_cast<int>(vectors)));
    Strip strip = strip_of(panel, tiling.count);
    if (kBf16 && problem.rows == 1 && panel + 1 < panels && vectors + vectors_of(panel + 1) == 2 * kPanelVectors) {
      Strip next = strip_of(++panel, 1);
      PlainTile<1, kPanelVectors, kBf16>::run_together(strip, next);
    } else {
      tiling.run(PlainTiles<kBf16>::kTable[vectors - 1], strip);
    }
  }
}

/// Calls `body(block, first, depth)` for each block of the rows and of the depth.
void for_each_gemm_block(const Gemm& problem, const auto& body) {
  const int64_t steps = problem.b.steps();
  // The blocks of the depth decide the order of the sums, so they depend on nothing else.
  const int64_t block_depth = even_part(steps, kMaxBlockDepth);
  int64_t block_rows = problem.rows;
  if (problem.rows > 2 * kGemmRowStep) {
    const bool resident = steps * problem.b.columns <= kResidentWeights;
    const int64_t limit = resident ? 2 * kGemmRowStep : kLeftBlockFloats / block_depth;
    block_rows = round_up(even_part(problem.rows, limit), kGemmRowStep / 4);
  }
  for (int64_t row = 0; row < problem.rows; row += block_rows) {
    const Gemm block = problem.row_slice(row, std::min(block_rows, problem.rows - row));
    int64_t first = 0;
    do {
      body(block, first, std::min(block_depth, steps - first));
      first += block_depth;
    } while (first < steps);
  }
}

/// Copies `count` numbers of each row, from `first` on, as pairs of bfloat16.
GemmRows round_rows(const Gemm& block, int64_t first, int64_t count, Scratch& scratch) {
  const GemmRows& a = block.a;
  if (a.bf16) return {.data = a.data + first / 2, .stride = a.stride};
  if (!a.table && a.stride == count && count % 2 == 0 && count <= kShortRow) {
    auto* rounded = scratch.take<float>(block.rows * count / 2);
    store_rounded(a.data, block.rows * count, reinterpret_cast<uint16_t*>(rounded));
    return {.data = rounded, .stride = count / 2};
  }
  // An odd number of cache lines for each row spreads a column of them over the cache.
  const int64_t stride = round_up(ceil_div(count, 2), 16) | 16;
  auto* rounded = scratch.take<float>(block.rows * stride);
  const int64_t length = a.table ? block.b.depth / a.segments : block.b.depth;
  const int64_t first_segment = first == 0 ? 0 : first / length;
  for (int64_t row = 0; row < block.rows; ++row) {
    auto* to = reinterpret_cast<uint16_t*>(rounded + row * stride);
    int64_t offset = first - first_segment * length;
    for (int64_t segment = first_segment, done = 0; done < count; ++segment, offset = 0) {
      const float* from = a.table ? a.table[row * a.segments + segment] : a.data + row * a.stride;
      const int64_t piece = std::min(length - offset, count - done);
      store_rounded(from + offset, piece, to + done);
      done += piece;
    }
    if (count % 2 != 0) std::memset(to + count, 0, sizeof(uint16_t));
  }
  return {.data = rounded, .stride = stride};
}

/// The widest of the operands of the rows that follow a block.
FloatRange after(const Gemm& block) {
  const Gemm next = block.row_slice(block.rows, block.rows);
  if (next.b.depth > next.b.columns && !next.a.table) return {.data = next.a.data, .size = next.rows * next.a.stride};
  if (next.epilogue.residual)
    return {.data = next.epilogue.residual, .size = next.rows * next.epilogue.residual_stride};
  return {.data = next.c, .size = next.rows * next.c_stride};
}

}  // namespace

void gemm(const Gemm& problem) { for_each_gemm_block(problem, multiply_block<false>); }

void gemm_bf16(const Gemm& problem, Scratch& scratch) {
  for_each_gemm_block(problem, [&](Gemm block, int64_t first, int64_t depth) HWY_ATTR {
    const Scratch::Frame frame(scratch);
    if (block.rows < problem.rows && block.b.steps() * block.b.columns <= kResidentWeights)
      block.upcoming = after(block);
    block.a = round_rows(block, 2 * first, std::min(2 * depth, block.b.depth - 2 * first), scratch);
    block.b.depth = block.b.steps();
    multiply_block<kMayHaveBf16>(block, first, depth);
  });
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {
namespace {

/// The least multiply-adds that are worth handing to another thread.
constexpr int64_t kMinTaskWork = 1 << 18;
/// The least that are worth moving from one thread to another, away from the cache that holds their operands.
constexpr int64_t kMinStolenWork = 1 << 21;
/// With fewer rows than this, the time goes into reading the weights.
constexpr int64_t kRowsThatHideWeights = 8;
/// A thread that is given rows of its own reads all the weights, which takes this many rows to pay for.
constexpr int64_t kMinTaskRows = 48;
/// Each task on paired or bfloat16 weights prepares its rows anew, which takes this many columns to pay for.
constexpr int64_t kMinPairedColumns = 512;
constexpr int64_t kTasksPerThread = 4;

}  // namespace

Gemm Gemm::row_slice(int64_t first, int64_t count) const {
  Gemm part = *this;
  part.rows = count;
  part.a.table = a.table ? a.table + first * a.segments : nullptr;
  part.a.data = a.table ? a.data : a.data + first * a.stride;
  part.c += first * c_stride;
  if (epilogue.residual) part.epilogue.residual += first * epilogue.residual_stride;
  return part;
}

Gemm Gemm::column_slice(int64_t first, int64_t count) const {
  Gemm part = *this;
  part.b.data += first * (b.energies ? PairedLayout(b.depth).column_floats() : b.steps());
  part.b.columns = count;
  part.c += first;
  if (epilogue.bias) part.epilogue.bias += first;
  if (epilogue.residual) part.epilogue.residual += first;
  return part;
}

void gemm(const Gemm& problem) { TINFER_DISPATCH(gemm)(problem); }

void gemm(const Gemm& problem, Scratch& scratch) {
  if (problem.b.bf16) return TINFER_DISPATCH(gemm_bf16)(problem, scratch);
  problem.b.energies ? gemm_paired(problem, scratch) : gemm(problem);
}

void gemm(const Gemm& problem, ThreadPool& pool) {
  const int64_t rows = problem.rows;
  const int64_t columns = problem.b.columns;
  const int64_t work = std::max(rows, kRowsThatHideWeights) * packed_size(problem.b.depth, columns);
  const int64_t threads = std::min<int64_t>(pool.threads(), work / kMinTaskWork);
  if (threads <= 1) return gemm(problem, pool.scratch());

  // Threads divide the rows where they can, because each then reads what it wrote itself in the layer before.
  const int64_t panels = ceil_div(columns, kPackedColumnStep);
  const int64_t tasks = threads * std::clamp<int64_t>(work / kMinStolenWork / threads, 1, kTasksPerThread);
  int64_t row_parts = rows >= threads * kMinTaskRows || panels < threads ? threads : 1;
  if (rows >= tasks * 4 * kMinTaskRows) row_parts = tasks;
  int64_t column_parts = std::min(panels, tasks / row_parts);
  if (problem.b.energies || problem.b.bf16) {
    const int64_t needed = ceil_div(threads, row_parts);
    column_parts = std::min(column_parts, needed * std::max<int64_t>(columns / kMinPairedColumns / needed, 1));
  }
  pool.for_each(row_parts * column_parts, [&](int64_t task, Scratch& scratch) {
    const int64_t row_part = task / column_parts;
    const int64_t column_part = task % column_parts;
    const int64_t row = rows * row_part / row_parts;
    const int64_t column = panels * column_part / column_parts * kPackedColumnStep;
    const int64_t end_column = std::min(columns, panels * (column_part + 1) / column_parts * kPackedColumnStep);
    gemm(problem.row_slice(row, rows * (row_part + 1) / row_parts - row).column_slice(column, end_column - column),
         scratch);
  });
}

}  // namespace tinfer::kernels
#endif
