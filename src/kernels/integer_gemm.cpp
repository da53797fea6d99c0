#include "kernels/integer_gemm.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm_tile-inl.hpp"
#include "kernels/integer_epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kByteLine = PackedBytes::kLine;
constexpr int64_t kMaxByteBlockRows = 264;
/// The bytes of the left operand that stay in the second-level cache while the panels pass.
constexpr int64_t kByteBlockBytes = 400 << 10;
/// Weights this few stay in the cache themselves, so the result is best written a few whole rows at a time.
constexpr int64_t kResidentBytes = 64 << 10;

/// Arm's dot product takes signed bytes on the left; all else takes unsigned ones.
constexpr bool kDotIsSigned = HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON;
constexpr bool kMayHaveDot = kMayHaveVnni || kDotIsSigned;

template <bool kDot>
HWY_INLINE IntVector add_quad_products(IntVector sum, IntVector a, IntVector b) {
#if HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
  if constexpr (kDot) return add_signed_byte_products(sum, a, b);
#endif
  return add_byte_products<kDot>(sum, a, b);
}

/// Pieces are short, so a call to memcpy would cost more than the copy.
HWY_INLINE void copy_piece(const uint8_t* from, int64_t length, uint8_t* to) {
  int64_t i = 0;
  for (; i + 64 <= length; i += 64) std::memcpy(to + i, from + i, 64);
  for (; i + 16 <= length; i += 16) std::memcpy(to + i, from + i, 16);
  for (; i < length; ++i) to[i] = from[i];
}

/// Some rows of the left operand, with the signedness that the instructions take.
struct ByteBlock {
  const uint8_t** rows;
  const int64_t* offsets;  ///< Of the pieces of a row.
  int64_t segments;
  int64_t length;           ///< Of a piece: a multiple of four.
  int32_t shift;            ///< What the change of signedness has added to each value.
  int32_t* sums = nullptr;  ///< Of each row less its zero point, if the right operand has zero points.
  int64_t blank_first_until = 0;
  int64_t blank_last_from = INT64_MAX;
};

constexpr int64_t kOnePiece[] = {0};

ByteBlock locate_byte_rows(const IntegerGemm& problem, Scratch& scratch) {
  const ByteRows a = problem.a;
  const auto** rows = scratch.take<const uint8_t*>(problem.rows);
  const int64_t count = problem.rows;
  if (a.starts) {
    for (int64_t i = 0; i < count; ++i) rows[i] = a.data + a.starts[i];
  } else {
    for (int64_t i = 0; i < count; ++i) rows[i] = a.data + i * a.stride;
  }
  return {.rows = rows,
          .offsets = a.starts ? a.offsets : kOnePiece,
          .segments = a.segments,
          .length = problem.b.depth / a.segments,
          .shift = 0,
          .blank_first_until = a.blank_first_until,
          .blank_last_from = a.blank_last_from};
}

/// Makes each row one piece, padded with zeros, and changes its signedness if it `flips`.
void gather_byte_rows(const IntegerGemm& problem, bool flips, ByteBlock& block, Scratch& scratch) {
  const int64_t segments = block.segments;
  const int64_t depth = problem.b.depth;
  const int64_t stride = (depth / kByteLine + 1) * kByteLine;
  auto* rows = scratch.take<uint8_t>(problem.rows * stride);
  for (int64_t row = 0; row < problem.rows; ++row) {
    uint8_t* to = rows + row * stride;
    std::memset(to + stride - kByteLine, flips ? 128 : 0, kByteLine);
    for (int64_t segment = 0; segment < segments; ++segment) {
      copy_piece(block.rows[row] + block.offsets[segment], block.length, to + segment * block.length);
    }
    block.rows[row] = to;
  }
  block.offsets = kOnePiece;
  block.segments = 1;
  block.blank_first_until = 0;
  block.blank_last_from = INT64_MAX;
  block.length = round_up(depth, 4);
  if (!flips) return;
  block.shift = problem.a.is_signed ? 128 : -128;
  const IntVector flip = broadcast_int(static_cast<int32_t>(0x80808080));
  for (int64_t i = 0; i < problem.rows * stride; i += 4 * kLanes) {
    store_ints(hn::Xor(load_ints(rows + i), flip), rows + i, AllLanes());
  }
}

template <bool kDot>
void sum_byte_rows(const IntegerGemm& problem, ByteBlock& block, Scratch& scratch) {
  const ByteRows a = problem.a;
  block.sums = scratch.take<int32_t>(problem.rows);
  for (int64_t row = 0; row < problem.rows; ++row) {
    IntVector sum = broadcast_int(0);
    for (const int64_t offset : std::span(block.offsets, block.segments)) {
      const uint8_t* piece = block.rows[row] + offset;
      for_each_vector(block.length / 4, [&](int64_t i, auto lanes) TINFER_INLINE_LAMBDA {
        sum = add_quad_products<kDot>(sum, load_ints(piece + 4 * i, lanes), broadcast_int(0x01010101));
      });
    }
    const int32_t zero = (a.zeros ? a.zeros[row] : a.zero) + block.shift;
    block.sums[row] = static_cast<int32_t>(hn::GetLane(hn::SumOfLanes(kIntTag, sum)) - problem.b.depth * zero);
  }
}

/// A panel of columns against the rows of a block. Each tile moves it on to the rows that follow.
class BytePanel {
 public:
  BytePanel(const IntegerGemm& problem, const ByteBlock& block, int64_t column, int64_t columns, Prefetcher prefetcher)
      : block(block), prefetcher(prefetcher), results(problem, column, columns), row_zeros_(problem.a.zeros) {
    const IntVector zero = broadcast_int((row_zeros_ ? 0 : problem.a.zero) + block.shift);
    for (int64_t i = 0; i < columns; i += kLanes) {
      const int64_t at = column + i;
      const int64_t lanes = std::min(kLanes, columns - i);
      const uint8_t* sums = problem.b.data + at / PackedBytes::kStripColumns * problem.b.strip_bytes() +
                            at % PackedBytes::kStripColumns * 4;
      weights[i / kLanes] = sums + kByteLine;
      const IntVector bias = problem.epilogue.bias ? load_ints(problem.epilogue.bias + at, lanes) : broadcast_int(0);
      store_ints(bias - zero * load_ints(sums), starts + i, AllLanes());
      store_ints(load_ints(sums), column_sums_ + i, AllLanes());
      if (!block.sums) continue;
      const IntVector middle = broadcast_int(problem.b.is_signed ? 0 : 128);
      store_ints(load_ints(problem.b_zeros + at, lanes) - middle, column_zeros_ + i, AllLanes());
    }
  }

  HWY_INLINE bool sums_are_final() const { return !row_zeros_ && !block.sums; }

  template <int kVectors>
  HWY_INLINE void finish(int64_t rows) {
    if (block.sums) subtract<kVectors>(rows, block.sums + row, column_zeros_);
    if (row_zeros_) subtract<kVectors>(rows, row_zeros_ + row, column_sums_);
    results.put<kVectors>(row, rows, tile);
    row += rows;
  }

  HWY_ALIGN int32_t starts[kPanelColumns];  ///< What does not depend on the row: the bias, and the left zero point.
  HWY_ALIGN int32_t tile[kMaxTileRows * kPanelColumns];
  const ByteBlock& block;
  const uint8_t* weights[kPanelVectors];
  Prefetcher prefetcher;
  IntegerResults<kPanelVectors> results;
  int64_t row = 0;
  bool pairs_fit = false;  ///< Whether `add_pair_products` is exact for these weights.

 private:
  /// Takes the product of a factor for each row and one for each column from the tile.
  template <int kVectors>
  HWY_NOINLINE void subtract(int64_t rows, const int32_t* by_row, const int32_t* by_column) {
    int32_t* at = tile;
    for (const int32_t factor : std::span(by_row, rows)) {
      TINFER_UNROLL
      for (int i = 0; i < kVectors; ++i, at += kLanes) {
        store_ints(load_ints(at) - broadcast_int(factor) * load_ints(by_column + i * kLanes), at, AllLanes());
      }
    }
  }

  HWY_ALIGN int32_t column_sums_[kPanelColumns];
  HWY_ALIGN int32_t column_zeros_[kPanelColumns];
  const int32_t* row_zeros_;
};

bool all_pairs_fit(const BytePanel& panel, int64_t columns, int64_t depth) {
  for (const uint8_t* weights : std::span(panel.weights, ceil_div(columns, kLanes))) {
    for (int64_t line = 0; line < depth / 4; ++line) {
      if (!pairs_fit(load_ints(weights + line * kByteLine))) return false;
    }
  }
  return true;
}

template <bool kDot, int kRows, int kVectors>
HWY_INLINE void multiply_byte_tile(BytePanel& panel, IntVector (&sums)[kRows * kVectors]) {
  constexpr int kSums = kRows * kVectors;
  const ByteBlock block = panel.block;
  const uint8_t* const* rows = block.rows + panel.row;
  Prefetcher prefetcher = panel.prefetcher;
  TINFER_UNROLL
  for (int i = 0; i < kSums; ++i) sums[i] = load_ints(panel.starts + i % kVectors * kLanes);
  const uint8_t* b = panel.weights[0];
  // The vectors of a panel are evenly spaced: within one strip, or a strip apart.
  const int64_t spacing = kLanes == PackedBytes::kStripColumns && kVectors > 1 ? panel.weights[1] - b : 4 * kLanes;
  const int64_t first_segment = panel.row + kRows <= block.blank_first_until ? 1 : 0;
  const int64_t end_segment = block.segments - (panel.row >= block.blank_last_from ? 1 : 0);
  b += first_segment * block.length * (kByteLine / 4);
  for (int64_t segment = first_segment; segment < end_segment; ++segment) {
    // The index counts up to zero, which saves a register and a comparison.
    const uint8_t* a[kRows];
    TINFER_UNROLL
    for (int row = 0; row < kRows; ++row) a[row] = rows[row] + (block.offsets[segment] + block.length);
    const auto multiply = [&](const auto& add_products) TINFER_INLINE_LAMBDA {
      for (int64_t k = -block.length; k != 0; k += 4, b += kByteLine) {
        prefetcher.step<kMaxTileRows>();
        TINFER_UNROLL
        for (int i = 0; i < kSums; ++i) {
          int32_t quad = 0;
          std::memcpy(&quad, a[i / kVectors] + k, sizeof(quad));
          sums[i] = add_products(sums[i], broadcast_int(quad), load_ints(b + i % kVectors * spacing));
        }
      }
    };
    if (kHasPairProducts && !kDot && panel.pairs_fit) {
      multiply([](auto... operands) TINFER_INLINE_LAMBDA { return add_pair_products(operands...); });
    } else {
      multiply([](auto... operands) TINFER_INLINE_LAMBDA { return add_quad_products<kDot>(operands...); });
    }
  }
  panel.prefetcher = prefetcher;
}

template <bool kDot>
struct ByteTiles {
  /// Without dot products, the widened operands take registers from the sums.
  static constexpr int kMaxRows = kDot ? 6 : kLanes > 4 ? 4 : 2;

  template <int kRows, int kVectors>
  struct Tile {
    static void run(BytePanel& panel, int64_t count) {
      const bool in_registers = panel.sums_are_final() && panel.results.gives_plain_bytes();
      for (; count > 0; --count) run_one(panel, in_registers);
    }

    /// Inlined into the loop, it would keep the epilogue's constants in registers that the products need.
    static HWY_NOINLINE void run_one(BytePanel& panel, bool in_registers) {
      panel.results.prefetch(panel.row, kRows);
      IntVector sums[kRows * kVectors];
      multiply_byte_tile<kDot, kRows, kVectors>(panel, sums);
      // Few tiles are thin, so those do without the code for it.
      if (kRows + 1 >= kMaxRows && in_registers) {
        const auto put_row = panel.results.template put_bytes<kVectors>();
        const int64_t first = std::exchange(panel.row, panel.row + kRows);
        TINFER_UNROLL
        for (int row = 0; row < kRows; ++row) {
          put_row(first + row, [&](int i) TINFER_INLINE_LAMBDA { return sums[row * kVectors + i]; });
        }
        return;
      }
      TINFER_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) store_ints(sums[i], panel.tile + i * kLanes, AllLanes());
      panel.finish<kVectors>(kRows);
    }
  };
};

template <bool kDot>
void multiply_byte_block(const IntegerGemm& problem, bool needs_sums, Scratch& scratch) {
  constexpr int kMaxRows = ByteTiles<kDot>::kMaxRows;
  static constexpr auto kTiles = tile_table<ByteTiles<kDot>::template Tile, kPanelVectors, kMaxRows>();
  const PackedBytes& b = problem.b;
  const Scratch::Frame frame(scratch);
  ByteBlock block = locate_byte_rows(problem, scratch);
  const bool flips = problem.a.is_signed != (kDot && kDotIsSigned);
  if (flips || block.length % 4 != 0) gather_byte_rows(problem, flips, block, scratch);
  if (needs_sums) sum_byte_rows<kDot>(problem, block, scratch);
  const RowTiling tiling(problem.rows, kMaxRows);
  for (int64_t column = 0; column < b.columns; column += kPanelColumns) {
    const int64_t columns = std::min(kPanelColumns, b.columns - column);
    const int64_t next = column + kPanelColumns < b.columns ? column + kPanelColumns : 0;
    const auto* upcoming = b.data + ceil_div(next, PackedBytes::kStripColumns) * b.strip_bytes();
    BytePanel panel(problem, block, column, columns,
                    Prefetcher(reinterpret_cast<const float*>(upcoming), kPanelColumns, tiling.count));
    // One tile would spend as long on the test as it could save.
    panel.pairs_fit =
        kHasPairProducts && !kDot && tiling.count > 1 && all_pairs_fit(panel, columns, block.length * block.segments);
    tiling.run(kTiles[(columns - 1) / kLanes], panel);
  }
}

}  // namespace

void multiply_bytes(const IntegerGemm& problem, bool dot, Scratch& scratch) {
  const PackedBytes& b = problem.b;
  const int32_t middle = b.is_signed ? 0 : 128;
  int32_t off_middle = 0;
  for (int64_t i = 0; problem.b_zeros && i < b.columns; ++i) off_middle |= problem.b_zeros[i] ^ middle;
  // The pieces of neighbouring rows mostly overlap.
  const int64_t row_bytes = b.depth / std::min<int64_t>(problem.a.segments, 3) + 1;
  const int64_t limit =
      b.bytes() <= kResidentBytes
          ? std::clamp<int64_t>(kResidentBytes / 2 / (row_bytes + b.columns * problem.epilogue.result_bytes()), 48,
                                2 * kMaxByteBlockRows)
          : std::clamp<int64_t>(kByteBlockBytes / row_bytes, 24, kMaxByteBlockRows);
  const int64_t step = round_up(even_part(problem.rows, limit), 6);
  const auto multiply = dot ? multiply_byte_block<kMayHaveDot> : multiply_byte_block<false>;
  for (int64_t row = 0; row < problem.rows; row += step) {
    multiply(problem.row_slice(row, std::min(step, problem.rows - row)), off_middle != 0, scratch);
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {
namespace {

template <class T>
void advance_if_given(T*& pointer, int64_t distance) {
  if (pointer) pointer += distance;
}

}  // namespace

bool vnni_allowed = true;

bool uses_byte_dot_products() {
  if (!vnni_allowed) return false;
#if defined(__x86_64__)
  if (active_target == Target::baseline) return false;
  return active_target == Target::avx512 ? __builtin_cpu_supports("avx512vnni") : __builtin_cpu_supports("avxvnni");
#elif defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

IntegerGemm IntegerGemm::row_slice(int64_t first, int64_t count) const {
  IntegerGemm part = *this;
  part.rows = count;
  a.starts ? advance_if_given(part.a.starts, first) : advance_if_given(part.a.data, first * a.stride);
  advance_if_given(part.a.zeros, first);
  part.a.blank_first_until -= first;
  part.a.blank_last_from -= first;
  part.c = static_cast<uint8_t*>(c) + first * c_stride * epilogue.result_bytes();
  advance_if_given(part.epilogue.row_scales, first);
  advance_if_given(part.epilogue.residual.floats, first * epilogue.residual.stride);
  advance_if_given(part.epilogue.residual.codes, first * epilogue.residual.stride);
  return part;
}

IntegerGemm IntegerGemm::column_slice(int64_t first, int64_t count) const {
  IntegerGemm part = *this;
  part.b.data += first / PackedBytes::kStripColumns * b.strip_bytes();
  part.b.columns = count;
  part.c = static_cast<uint8_t*>(c) + first * epilogue.result_bytes();
  advance_if_given(part.b_zeros, first);
  advance_if_given(part.epilogue.bias, first);
  advance_if_given(part.epilogue.column_scales, first);
  advance_if_given(part.epilogue.real_bias, first);
  advance_if_given(part.epilogue.residual.floats, first);
  advance_if_given(part.epilogue.residual.codes, first);
  return part;
}

void integer_gemm(const IntegerGemm& problem, Scratch& scratch) {
  TINFER_DISPATCH(multiply_bytes)(problem, uses_byte_dot_products(), scratch);
}

void integer_gemm(const IntegerGemm& problem, ThreadPool& pool) {
  constexpr int64_t kMinTaskProducts = 1 << 20;
  constexpr int64_t kMinRows = 48;
  constexpr int64_t kColumnStep = 64;
  const int64_t rows = problem.rows;
  const int64_t columns = problem.b.columns;
  const int64_t tasks = std::min<int64_t>(pool.threads(), (rows + 8) * problem.b.bytes() / kMinTaskProducts);
  if (tasks <= 1) return integer_gemm(problem, pool.scratch());
  const int64_t steps = ceil_div(columns, kColumnStep);
  const bool by_rows = rows >= tasks * kMinRows || steps < tasks;
  const auto cut = [&](int64_t task) {
    return by_rows ? rows * task / tasks : std::min(columns, steps * task / tasks * kColumnStep);
  };
  pool.for_each(tasks, [&](int64_t task, Scratch& scratch) {
    const int64_t first = cut(task);
    const int64_t count = cut(task + 1) - first;
    integer_gemm(by_rows ? problem.row_slice(first, count) : problem.column_slice(first, count), scratch);
  });
}

}  // namespace tinfer::kernels
#endif
