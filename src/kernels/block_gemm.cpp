#include "kernels/block_gemm.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/integer_gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/block_gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/block_tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// More rows than this pay for expanding the weights, a panel at a time.
constexpr int64_t kMostRowsOnCodes = 12;
/// The depth of an expanded panel, which stays in the cache.
constexpr int64_t kExpandedDepth = 6 * BlockFormat::kLargestBlock;

/// Tiles have one row or an even number.
template <class Tile>
int64_t block_tile_height(int64_t rows_left) {
  return rows_left == 1 ? 1 : std::min<int64_t>(rows_left / 2 * 2, Tile::kTallest);
}

/// Some rows against the panels from `first_column` to `end_column`.
class BlockTask {
 public:
  BlockTask(const BlockGemm& problem, int64_t first_row, int64_t rows, int64_t first_column, int64_t end_column)
      : problem_(problem),
        format_(problem.format),
        first_row_(first_row),
        rows_(rows),
        first_column_(first_column),
        end_column_(end_column) {}

  template <int kBits>
  void run(bool vnni, Scratch& scratch) const {
    // Arm's dot products take signed bytes, which only narrower codes are too.
    if constexpr (kMayHaveVnni || (HWY_ARCH_ARM_A64 && kBits < 8)) {
      if (problem_.may_round && vnni) return multiply_codes<RoundedBlockTile<kBits, true>>(scratch);
    }
    if constexpr (HWY_TARGET <= HWY_AVX2) {
      if (problem_.may_round) return multiply_codes<RoundedBlockTile<kBits, false>>(scratch);
    }
    if (problem_.rows > kMostRowsOnCodes || format_.zero_type == DType::float32) {
      return multiply_expanded(expand_panel<kBits>, scratch);
    }
    multiply_codes<FloatBlockTile<kBits>>(scratch);
  }

  template <DType kType>
  void run_on_halves(Scratch& scratch) const {
    if (problem_.rows > kMostRowsOnCodes) return multiply_expanded(HalfBlockTile<kType>::expand, scratch);
    multiply_codes<HalfBlockTile<kType>>(scratch);
  }

 private:
  const float* a(int64_t row) const { return problem_.a + (first_row_ + row) * format_.depth; }
  const std::byte* weights(int64_t column, int64_t block = 0) const {
    return problem_.weights + (column * format_.blocks() + block * kPanelColumns) * format_.block_bytes();
  }

  /// Cuts the rows into `count` pieces each, with zeros after their ends, in the order in which the tiles read them.
  template <class Tile>
  const Tile::Piece* prepare_rows(int64_t count, Scratch& scratch) const {
    const int64_t length = Tile::piece_length(format_);
    auto* pieces = scratch.take<typename Tile::Piece>(rows_ * count);
    alignas(Vector) float padded[RoundedPiece::kLongest];
    for (int64_t top = 0, height = 0; top < rows_; top += height) {
      height = block_tile_height<Tile>(rows_ - top);
      for (int64_t row = 0; row < height; ++row) {
        for (int64_t piece = 0; piece < count; ++piece) {
          const int64_t first = std::min(piece * length, format_.depth);
          const float* x = a(top + row) + first;
          if (first + length > format_.depth) {
            std::fill(std::copy_n(x, format_.depth - first, padded), std::end(padded), 0.0F);
            x = padded;
          }
          Tile::prepare(format_, x, pieces[top * count + piece * height + row]);
        }
      }
    }
    return pieces;
  }

  template <class Tile>
  void multiply_codes(Scratch& scratch) const {
    static constexpr std::array kTiles{&Tile::template multiply<1>, &Tile::template multiply<2>,
                                       &Tile::template multiply<std::min(4, Tile::kTallest)>,
                                       &Tile::template multiply<Tile::kTallest>};
    const int64_t count = format_.blocks() * format_.block / Tile::piece_length(format_);
    const auto* pieces = prepare_rows<Tile>(count, scratch);
    alignas(Vector) float totals[Tile::kTallest * kPanelColumns];
    for (int64_t column = first_column_; column < end_column_; column += kPanelColumns) {
      for (int64_t top = 0, height = 0; top < rows_; top += height) {
        height = block_tile_height<Tile>(rows_ - top);
        std::fill_n(totals, height * kPanelColumns, 0.0F);
        kTiles[height / 2](format_, weights(column), pieces + top * count, totals);
        finish(totals, kPanelColumns, top, height, column);
      }
    }
  }

  void multiply_expanded(decltype(&expand_panel<4>) expand, Scratch& scratch) const {
    float* panel = scratch.take<float>(kExpandedDepth * kPanelColumns);
    const int64_t step = round_up(even_part(format_.depth, kExpandedDepth), format_.block);
    for (int64_t first = 0; first < format_.depth; first += step) {
      const int64_t depth = std::min(step, format_.depth - first);
      for (int64_t column = first_column_; column < end_column_; column += kPanelColumns) {
        const int64_t columns = std::min(kPanelColumns, end_column_ - column);
        expand(format_, weights(column, first / format_.block), ceil_div(depth, format_.block),
               static_cast<int>(ceil_div(columns, kLanes)), panel);
        float* c = problem_.c + first_row_ * format_.columns + column;
        kernels::gemm({.rows = rows_,
                       .a = {.data = a(0) + first, .stride = format_.depth},
                       .b = {.data = panel, .depth = depth, .columns = columns},
                       .c = c,
                       .c_stride = format_.columns,
                       .epilogue = {.residual = first == 0 ? nullptr : c, .residual_stride = format_.columns}});
        if (first + depth == format_.depth) finish(c, format_.columns, 0, rows_, column);
      }
    }
  }

  /// Writes the epilogue of a panel's `sums`, which it may change, to the result.
  void finish(float* sums, int64_t stride, int64_t top, int64_t rows, int64_t column) const {
    const int64_t columns = std::min(kPanelColumns, end_column_ - column);
    const auto for_each_sum = [&](const auto& body) HWY_ATTR {
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t start = (first_row_ + top + row) * format_.columns + column;
        for_each_vector(columns,
                        [&](int64_t i, auto lanes) HWY_ATTR { body(sums + row * stride + i, i, start + i, lanes); });
      }
    };
    if (problem_.bias || problem_.residual) {
      for_each_sum([&](float* sum, int64_t i, int64_t place, auto lanes) HWY_ATTR {
        Vector value = load(sum, lanes);
        if (problem_.bias) value += load(problem_.bias + column + i, lanes);
        if (problem_.residual) value += load(problem_.residual + place, lanes);
        store(value, sum, lanes);
      });
    }
    if (!problem_.activation.is_none()) activate_rows(problem_.activation, sums, rows, columns, stride);
    for_each_sum([&](const float* sum, int64_t, int64_t place, auto lanes) HWY_ATTR {
      const Vector value = load(sum, lanes);
      store(problem_.gate ? value * load(problem_.gate + place, lanes) : value, problem_.c + place, lanes);
    });
  }

  const BlockGemm& problem_;
  const BlockFormat& format_;
  int64_t first_row_;
  int64_t rows_;
  int64_t first_column_;
  int64_t end_column_;
};

/// Moves each code in a line from its place in the order of the depth to its place in a quad.
void spread_over_quads(std::byte* line, int bits) {
  for (std::byte* at = line; at < line + kBlockLineBytes; at += sizeof(Vector)) {
    const IntVector words = load_ints(at);
    IntVector spread = broadcast_int(0);
    for (int i = 0; i < 32 / bits; ++i) {
      const IntVector code = hn::And(hn::ShiftRightSame(words, i * bits), broadcast_int((1 << bits) - 1));
      spread = hn::Or(spread, hn::ShiftLeftSame(code, i % 4 * 8 + i / 4 * bits));
    }
    store_ints(spread, at, AllLanes());
  }
}

/// Copies an element of each of `columns` columns to a row of a panel, and returns the end of that row.
template <int64_t kSize>
std::byte* copy_panel_row(const std::byte* from, int64_t stride, int64_t columns, std::byte* row) {
  for (int64_t column = 0; column < columns; ++column) std::memcpy(row + column * kSize, from + column * stride, kSize);
  return row + kPanelColumns * kSize;
}

/// Into memory that holds zeros.
void pack_block_panel(const BlockFormat& format, const BlockSource& source, int64_t column, std::byte* to) {
  const int64_t columns = std::min(kPanelColumns, format.columns - column);
  const int64_t source_blocks = ceil_div(format.depth, source.block);
  const std::byte* codes = source.codes + column * source.column_bytes;
  if (format.has_floats()) {
    for (int64_t k = 0; k < format.depth; ++k) to = copy_panel_row<2>(codes + 2 * k, source.column_bytes, columns, to);
    return;
  }
  for (int64_t k = 0, offset = 0; k < format.depth; k += format.block) {
    const auto copy_parameters = [&](const std::byte* from, int64_t size) {
      const auto copy = size == 4 ? copy_panel_row<4> : size == 2 ? copy_panel_row<2> : copy_panel_row<1>;
      to = copy(from + (column * source_blocks + k / source.block) * size, source_blocks * size, columns, to);
    };
    copy_parameters(source.scales, format.scale_bytes());
    if (format.zero_bytes() > 0) copy_parameters(source.zeros, format.zero_bytes());
    for (const int64_t end = offset + format.block * format.bits / 8; offset < end;
         offset += 4, to += kBlockLineBytes) {
      const int64_t left = source.column_bytes - offset;
      if (left >= 4) {
        copy_panel_row<4>(codes + offset, source.column_bytes, columns, to);
      } else if (left > 0) {
        for (int64_t i = 0; i < columns; ++i) std::memcpy(to + 4 * i, codes + i * source.column_bytes + offset, left);
      }
      if (format.bits < 8) spread_over_quads(to, format.bits);
    }
  }
}

}  // namespace

void pack_block_columns(const BlockFormat& format, const BlockSource& source, int64_t first, std::byte* packed) {
  const int64_t column_bytes = format.blocks() * format.block_bytes();
  std::memset(packed + first * column_bytes, 0, kPackedColumnStep * column_bytes);
  const int64_t end = std::min(format.columns, first + kPackedColumnStep);
  for (int64_t column = first; column < end; column += kPanelColumns) {
    pack_block_panel(format, source, column, packed + column * column_bytes);
  }
}

void multiply_blocks(const BlockGemm& problem, int64_t first_row, int64_t rows, int64_t first_column,
                     int64_t end_column, Scratch& scratch) {
  const BlockTask task(problem, first_row, rows, first_column, end_column);
  if (problem.format.has_floats()) {
    if (problem.format.scale_type == DType::float16) return task.run_on_halves<DType::float16>(scratch);
    return task.run_on_halves<DType::bfloat16>(scratch);
  }
  const bool vnni = uses_byte_dot_products();
  if (problem.format.bits == 2) return task.run<2>(vnni, scratch);
  problem.format.bits == 4 ? task.run<4>(vnni, scratch) : task.run<8>(vnni, scratch);
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {
namespace {

/// The least weights times rows that are worth handing to another thread.
constexpr int64_t kMinBlockTaskWork = 1 << 16;
/// The rows of a task stay in the second-level cache while the panels pass.
constexpr int64_t kMostBlockTaskRows = 264;
/// A thread that is given rows of its own reads all the weights, and may expand them, which takes rows to pay for.
constexpr int64_t kLeastRoundedRows = 24;
constexpr int64_t kLeastExpandedRows = 96;

}  // namespace

void pack_blocks(const BlockFormat& format, const BlockSource& source, std::byte* packed, ThreadPool& pool) {
  const int64_t steps = ceil_div(format.columns, kPackedColumnStep);
  pool.for_ranges(steps, format.depth * kPackedColumnStep / 4, [&](int64_t begin, int64_t end, Scratch&) {
    for (int64_t step = begin; step < end; ++step) {
      TINFER_DISPATCH(pack_block_columns)(format, source, step * kPackedColumnStep, packed);
    }
  });
}

void block_gemm(const BlockGemm& problem, ThreadPool& pool) {
  const int64_t rows = problem.rows;
  const int64_t columns = problem.format.columns;
  const int64_t steps = ceil_div(columns, kPackedColumnStep);
  const int64_t threads =
      std::clamp<int64_t>(rows * columns * problem.format.depth / kMinBlockTaskWork, 1, pool.threads());
  const int64_t least_rows = problem.may_round ? kLeastRoundedRows : kLeastExpandedRows;
  const bool by_rows = rows >= threads * (steps < threads ? 1 : least_rows);
  const int64_t row_parts = round_up(ceil_div(rows, kMostBlockTaskRows), by_rows ? threads : 1);
  const int64_t column_parts = by_rows ? 1 : std::min(threads, steps);
  pool.for_each(row_parts * column_parts, [&](int64_t task, Scratch& scratch) {
    const auto row = [&](int64_t part) { return rows * part / row_parts; };
    const auto column = [&](int64_t part) {
      return std::min(columns, steps * part / column_parts * kPackedColumnStep);
    };
    const int64_t down = task % row_parts;
    const int64_t across = task / row_parts;
    TINFER_DISPATCH(multiply_blocks)(problem, row(down), row(down + 1) - row(down), column(across), column(across + 1),
                                     scratch);
  });
}

}  // namespace tinfer::kernels
#endif
