#include "kernels/gemm.hpp"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// The deepest block. With it, a strip of weights and the one being fetched fit in the second-level cache.
constexpr int64_t kMaxBlockDepth = 768;
/// The floats of the left operand that stay in that cache while the panels pass.
constexpr int64_t kLeftBlockFloats = 112 << 10;
/// Weights this few stay in the cache themselves, so the result is best written a few whole rows at a time.
constexpr int64_t kResidentWeights = 32 << 10;

using TileFunction = void (*)(Strip&, int64_t count);

template <int kVectors, int... kIndex>
constexpr std::array<TileFunction, kMaxTileRows> tiles_of_width(std::integer_sequence<int, kIndex...>) {
  return {&Tile<kIndex + 1, kVectors>::run...};
}

template <int... kIndex>
constexpr auto all_tiles(std::integer_sequence<int, kIndex...>) {
  return std::array{tiles_of_width<kIndex + 1>(std::make_integer_sequence<int, tile_rows(kIndex + 1)>())...};
}

/// By vectors and then by rows, each less one.
constexpr auto kTiles = all_tiles(std::make_integer_sequence<int, kPanelVectors>());

/// The size of the equal parts, of at most `limit`, that `total` is best cut into.
int64_t even_part(int64_t total, int64_t limit) {
  return total <= limit ? total : ceil_div(total, ceil_div(total, limit));
}

/// Tiles of nearly equal height, so that no thin one is left over at the end.
struct RowTiling {
  RowTiling(int64_t rows, int64_t vectors) : tiles(kTiles[vectors - 1].data()) {
    const int most = tile_rows(vectors);
    if (rows > most) count = (rows + most - 1) / most;
    height = count == 1 ? rows : rows / count;
    taller = rows - height * count;
  }

  void run(Strip& strip) const {
    if (taller > 0) tiles[height](strip, taller);
    tiles[height - 1](strip, count - taller);
  }

  const TileFunction* tiles;
  int64_t count = 1;
  int64_t height;
  int64_t taller;  ///< How many have one more row.
};

/// All rows and columns over `depth` steps from `first` on.
void multiply_block(const Gemm& problem, int64_t first, int64_t depth) {
  const auto& [rows, a, b, c, c_stride, epilogue, backwards] = problem;
  const bool is_first = first == 0;
  const bool is_last = first + depth == b.depth;
  const int64_t segment_length = a.table ? b.depth / a.segments : b.depth;
  const int64_t first_segment = is_first ? 0 : first / segment_length;
  const float* addend = is_first ? epilogue.residual : c;
  const int64_t panels = ceil_div(b.columns, kPanelColumns);
  for (int64_t panel = 0; panel < panels; ++panel) {
    const int64_t column = (backwards ? panels - 1 - panel : panel) * kPanelColumns;
    const int64_t columns = std::min(kPanelColumns, b.columns - column);
    const int64_t vectors = (columns + kLanes - 1) / kLanes;
    const int64_t width = vectors * kLanes;
    const RowTiling tiling(rows, vectors);
    const float* weights = b.data + column * b.depth + first * width;
    const float* upcoming = column + columns < b.columns ? weights + width * b.depth
                            : is_last                    ? b.data
                                                         : b.data + (first + depth) * kPanelColumns;
    Strip strip{.a = a,
                .segment_length = segment_length,
                .first_segment = first_segment,
                .first_offset = first - first_segment * segment_length,
                .depth = depth,
                .b = weights,
                .columns = columns,
                .bias = is_first && epilogue.bias ? epilogue.bias + column : nullptr,
                .addend = addend ? addend + column : nullptr,
                .addend_stride = is_first ? epilogue.residual_stride : c_stride,
                .c = c + column,
                .c_stride = c_stride,
                .activation = is_last ? epilogue.activation : Activation(),
                .upcoming = reinterpret_cast<const char*>(tiling.count == 1 ? weights : upcoming),
                .upcoming_step = tiling.count == 1 ? 0 : std::min<int64_t>(64, ceil_div(4 * width, tiling.count))};
    tiling.run(strip);
  }
}

}  // namespace

void gemm(const Gemm& problem) {
  const PackedMatrix& b = problem.b;
  // The blocks of the depth decide the order of the sums, so they depend on nothing else.
  const int64_t block_depth = even_part(b.depth, kMaxBlockDepth);
  int64_t block_rows = problem.rows;
  if (problem.rows > 2 * kGemmRowStep) {
    const bool resident = b.depth * b.columns <= kResidentWeights;
    const int64_t limit = resident ? 2 * kGemmRowStep : kLeftBlockFloats / block_depth;
    block_rows = round_up(even_part(problem.rows, limit), kGemmRowStep / 4);
  }
  for (int64_t row = 0; row < problem.rows; row += block_rows) {
    const Gemm block = problem.row_slice(row, std::min(block_rows, problem.rows - row));
    int64_t first = 0;
    do {
      multiply_block(block, first, std::min(block_depth, b.depth - first));
      first += block_depth;
    } while (first < b.depth);
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {
namespace {

/// The least multiply-adds that are worth handing to another thread.
constexpr int64_t kMinTaskWork = 1 << 18;
/// With fewer rows than this, the time goes into reading the weights.
constexpr int64_t kRowsThatHideWeights = 8;
/// A thread that is given rows of its own reads all the weights, which takes this many rows to pay for.
constexpr int64_t kMinTaskRows = 48;
constexpr int64_t kTasksPerThread = 4;

}  // namespace

Gemm Gemm::row_slice(int64_t first, int64_t count) const {
  Gemm part = *this;
  part.rows = count;
  if (a.table) {
    part.a.table += first * a.segments;
  } else {
    part.a.data += first * a.stride;
  }
  part.c += first * c_stride;
  if (epilogue.residual) part.epilogue.residual += first * epilogue.residual_stride;
  return part;
}

Gemm Gemm::column_slice(int64_t first, int64_t count) const {
  Gemm part = *this;
  part.b.data += first * b.depth;
  part.b.columns = count;
  part.c += first;
  if (epilogue.bias) part.epilogue.bias += first;
  if (epilogue.residual) part.epilogue.residual += first;
  return part;
}

void gemm(const Gemm& problem) { TINFER_DISPATCH(gemm)(problem); }

void gemm(const Gemm& problem, ThreadPool& pool) {
  const int64_t rows = problem.rows;
  const int64_t columns = problem.b.columns;
  const int64_t work = std::max(rows, kRowsThatHideWeights) * packed_size(problem.b.depth, columns);
  const int64_t threads = std::min<int64_t>(pool.threads(), work / kMinTaskWork);
  if (threads <= 1) return gemm(problem);

  // Threads divide the rows where they can, because each then reads what it wrote itself in the layer before.
  const int64_t panels = ceil_div(columns, kPackedColumnStep);
  const int64_t tasks = threads * std::min(kTasksPerThread, work / kMinTaskWork / threads);
  int64_t row_parts = rows >= threads * kMinTaskRows || panels < threads ? threads : 1;
  if (rows >= tasks * 4 * kMinTaskRows) row_parts = tasks;
  const int64_t column_parts = std::min(panels, tasks / row_parts);
  pool.for_each(row_parts * column_parts, [&](int64_t task, Scratch&) {
    const int64_t row_part = task / column_parts;
    const int64_t column_part = task % column_parts;
    const int64_t row = rows * row_part / row_parts;
    const int64_t column = panels * column_part / column_parts * kPackedColumnStep;
    const int64_t end_column = std::min(columns, panels * (column_part + 1) / column_parts * kPackedColumnStep);
    gemm(problem.row_slice(row, rows * (row_part + 1) / row_parts - row).column_slice(column, end_column - column));
  });
}

}  // namespace tinfer::kernels
#endif
