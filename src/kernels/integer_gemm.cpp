#include "kernels/integer_gemm.hpp"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

constexpr int kByteTileVectors = kRegisters == 32 ? 4 : 2;
constexpr int64_t kByteTileColumns = kByteTileVectors * kLanes;
constexpr int64_t kByteLine = PackedBytes::kLine;

/// Some rows of the left operand as unsigned bytes, each padded to whole cache lines.
struct ByteBlock {
  static constexpr int64_t kMaxRows = 192;

  int64_t first_row;
  int64_t rows;
  uint8_t* data;
  int64_t stride;
  int32_t zeros[kMaxRows];
  int32_t sums[kMaxRows];  ///< Of each row less its zero point. Left at 0 if the right operand has no zero points.
};

/// Pieces are short, so a call to memcpy would cost more than the copy.
HWY_INLINE void copy_piece(const uint8_t* from, int64_t length, uint8_t* to) {
  int64_t i = 0;
  for (; i + 64 <= length; i += 64) std::memcpy(to + i, from + i, 64);
  for (; i + 16 <= length; i += 16) std::memcpy(to + i, from + i, 16);
  for (; i < length; ++i) to[i] = from[i];
}

template <bool kVnni>
void gather_byte_rows(const IntegerGemm& problem, bool needs_sums, ByteBlock& block) {
  const ByteRows a = problem.a;
  const int64_t depth = problem.b.depth;
  const int64_t length = depth / a.segments;
  const int32_t shift = a.is_signed ? 128 : 0;
  for (int64_t index = 0; index < block.rows; ++index) {
    const int64_t row = block.first_row + index;
    uint8_t* to = block.data + index * block.stride;
    std::memset(to + depth / kByteLine * kByteLine, shift, kByteLine);
    for (int64_t segment = 0; segment < a.segments; ++segment, to += length) {
      const int64_t source = a.table ? a.table[row * a.segments + segment] : row;
      if (source < 0) {
        std::memset(to, a.zeros[row], length);
      } else {
        copy_piece(a.data + source * a.stride, length, to);
      }
    }
    block.zeros[index] = a.zeros[row] + shift;
    block.sums[index] = 0;
  }
  if (!a.is_signed && !needs_sums) return;
  const IntVector flip = broadcast_int(a.is_signed ? static_cast<int32_t>(0x80808080) : 0);
  for (int64_t index = 0; index < block.rows; ++index) {
    uint8_t* row = block.data + index * block.stride;
    IntVector sum = broadcast_int(0);
    for (int64_t k = 0; k < depth; k += 4 * kLanes) {
      const IntVector bytes = hn::Xor(load_ints(row + k), flip);
      store_ints(bytes, row + k, AllLanes());
      sum = add_byte_products<kVnni>(sum, bytes, broadcast_int(0x01010101));
    }
    block.sums[index] = static_cast<int32_t>(hn::GetLane(hn::SumOfLanes(kIntTag, sum)) - depth * block.zeros[index]);
  }
}

HWY_INLINE const uint8_t* packed_column(const PackedBytes& b, int64_t column) {
  return b.data + column / PackedBytes::kStripColumns * b.strip_bytes() + column % PackedBytes::kStripColumns * 4;
}

/// Writes the raw sums of one tile, in rows of `kByteTileColumns`.
template <bool kVnni, int kRows, int kVectors>
HWY_NOINLINE void multiply_byte_tile(const uint8_t* a, int64_t stride, const PackedBytes& b, int64_t column,
                                     int32_t* tile) {
  const uint8_t* weights[kVectors];
  IntVector sums[kRows * kVectors];
  TINFER_UNROLL
  for (int v = 0; v < kVectors; ++v) weights[v] = packed_column(b, column + v * kLanes) + kByteLine;
  TINFER_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) sums[i] = broadcast_int(0);
  for (int64_t k = 0; k < b.depth; k += 4) {
    TINFER_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      int32_t quad = 0;
      std::memcpy(&quad, a + i / kVectors * stride + k, sizeof(quad));
      sums[i] = add_byte_products<kVnni>(sums[i], broadcast_int(quad),
                                         load_ints(weights[i % kVectors] + k * (kByteLine / 4)));
    }
  }
  TINFER_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) {
    store_ints(sums[i], tile + i / kVectors * kByteTileColumns + i % kVectors * kLanes, AllLanes());
  }
}

/// The epilogue of a vector's width of columns.
template <class Lanes>
class IntegerResults {
 public:
  HWY_INLINE IntegerResults(const IntegerGemm& problem, int64_t column, Lanes lanes)
      : bias_(problem.epilogue.bias ? load_ints(problem.epilogue.bias + column, lanes) : broadcast_int(0)),
        scales_(problem.epilogue.column_scales ? load(problem.epilogue.column_scales + column, lanes) : zeros()),
        epilogue_(problem.epilogue),
        c_(problem.c),
        stride_(problem.c_stride),
        column_(column),
        lanes_(lanes) {}

  HWY_INLINE void put(int64_t row, IntVector sum) const {
    const int64_t at = row * stride_ + column_;
    if (!epilogue_.column_scales) return store_ints(sum + bias_, static_cast<int32_t*>(c_) + at, lanes_);
    const Vector scale = epilogue_.row_scales ? scales_ * broadcast(epilogue_.row_scales[row]) : scales_;
    store_codes(hn::ConvertTo(kFloatTag, sum + bias_) * scale, broadcast(epilogue_.zero), epilogue_.range,
                static_cast<uint8_t*>(c_) + at, lanes_);
  }

 private:
  IntVector bias_;
  Vector scales_;
  IntegerEpilogue epilogue_;
  void* c_;
  int64_t stride_;
  int64_t column_;
  Lanes lanes_;
};

/// Takes the zero points out of a vector's width of raw sums, and stores them.
template <class Lanes>
HWY_INLINE void finish_byte_sums(const IntegerGemm& problem, const ByteBlock& block, int64_t first, int64_t rows,
                                 int64_t column, Lanes lanes, const int32_t* tile) {
  const IntegerResults<Lanes> results(problem, column, lanes);
  const IntVector column_sums = load_ints(packed_column(problem.b, column));
  const IntVector b_zeros = load_ints(problem.b_zeros + column, lanes) - broadcast_int(problem.b.is_signed ? 0 : 128);
  for (int64_t i = first; i < first + rows; ++i, tile += kByteTileColumns) {
    results.put(block.first_row + i,
                load_ints(tile) - broadcast_int(block.zeros[i]) * column_sums - broadcast_int(block.sums[i]) * b_zeros);
  }
}

template <bool kVnni, int kRows>
void multiply_byte_rows(const IntegerGemm& problem, const ByteBlock& block, int64_t row, int64_t column,
                        int64_t columns) {
  HWY_ALIGN int32_t tile[kRows * kByteTileColumns];
  const uint8_t* a = block.data + row * block.stride;
  if (columns > kByteTileColumns - kLanes) {
    multiply_byte_tile<kVnni, kRows, kByteTileVectors>(a, block.stride, problem.b, column, tile);
  } else {
    for (int64_t i = 0; i < columns; i += kLanes) {
      multiply_byte_tile<kVnni, kRows, 1>(a, block.stride, problem.b, column + i, tile + i);
    }
  }
  for_each_vector(columns, [&](int64_t i, auto lanes) TINFER_INLINE_LAMBDA {
    finish_byte_sums(problem, block, row, kRows, column + i, lanes, tile + i);
  });
}

template <bool kVnni>
void multiply_byte_blocks(const IntegerGemm& problem, Scratch& scratch) {
  // Without VNNI, the widened operands take registers from the sums.
  constexpr int kRows = kVnni ? 6 : 4;
  constexpr int64_t kBlockBytes = 192 << 10;
  const PackedBytes& b = problem.b;
  const int32_t neutral = b.is_signed ? 0 : 128;
  const bool needs_sums =
      std::any_of(problem.b_zeros, problem.b_zeros + b.columns, [=](int32_t zero) { return zero != neutral; });
  const Scratch::Frame frame(scratch);
  ByteBlock block;
  block.stride = (b.depth / kByteLine + 1) * kByteLine;
  const int64_t step = std::clamp<int64_t>(kBlockBytes / block.stride / kRows * kRows, kRows, ByteBlock::kMaxRows);
  block.data = scratch.take<uint8_t>(step * block.stride);
  for (block.first_row = 0; block.first_row < problem.rows; block.first_row += step) {
    block.rows = std::min(step, problem.rows - block.first_row);
    gather_byte_rows<kVnni>(problem, needs_sums, block);
    for (int64_t column = 0; column < b.columns; column += kByteTileColumns) {
      const int64_t columns = std::min(kByteTileColumns, b.columns - column);
      int64_t row = 0;
      for (; row + kRows <= block.rows; row += kRows)
        multiply_byte_rows<kVnni, kRows>(problem, block, row, column, columns);
      for (; row < block.rows; ++row) multiply_byte_rows<kVnni, 1>(problem, block, row, column, columns);
    }
  }
}

/// `pieces` has the address of each piece of each row.
template <bool kSigned, int kRows>
HWY_INLINE void multiply_depthwise_rows(const uint8_t* const* pieces, int64_t taps, const int32_t* weights,
                                        int64_t columns, int64_t column, IntVector start,
                                        const IntegerResults<AllLanes>& results, int64_t row) {
  IntVector sums[kRows];
  TINFER_UNROLL
  for (int i = 0; i < kRows; ++i) sums[i] = start;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const IntVector weight = load_ints(weights + tap * columns + column);
    TINFER_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const IntVector bytes = hn::PromoteTo(kIntTag, hn::LoadU(kCodeTag, pieces[(row + i) * taps + tap] + column));
      sums[i] += multiply_small(kSigned ? hn::Xor(bytes, broadcast_int(128)) : bytes, weight);
    }
  }
  TINFER_UNROLL
  for (int i = 0; i < kRows; ++i) results.put(row + i, sums[i]);
}

template <bool kSigned>
void multiply_depthwise_columns(const IntegerGemm& problem, const uint8_t* const* pieces) {
  constexpr int kRows = 4;
  const int64_t taps = problem.a.segments;
  const int64_t columns = problem.b.columns;
  const auto* weights = reinterpret_cast<const int32_t*>(problem.b.data);
  const IntVector zero = broadcast_int(problem.a.zeros[0] + (kSigned ? 128 : 0));
  for (int64_t next = 0; next < columns; next += kLanes) {
    const int64_t column = std::min(next, columns - kLanes);  // The last vector overlaps the one before it.
    const IntegerResults<AllLanes> results(problem, column, {});
    IntVector start = broadcast_int(0);
    for (int64_t tap = 0; tap < taps; ++tap) start -= multiply_small(zero, load_ints(weights + tap * columns + column));
    int64_t row = 0;
    for (; row + kRows <= problem.rows; row += kRows)
      multiply_depthwise_rows<kSigned, kRows>(pieces, taps, weights, columns, column, start, results, row);
    for (; row < problem.rows; ++row)
      multiply_depthwise_rows<kSigned, 1>(pieces, taps, weights, columns, column, start, results, row);
  }
}

}  // namespace

void multiply_depthwise(const IntegerGemm& problem, Scratch& scratch) {
  const ByteRows a = problem.a;
  const Scratch::Frame frame(scratch);
  auto* padding = scratch.take<uint8_t>(problem.b.columns);
  std::memset(padding, a.zeros[0], problem.b.columns);
  const int64_t count = problem.rows * a.segments;
  const auto** pieces = scratch.take<const uint8_t*>(count);
  for (int64_t i = 0; i < count; ++i) pieces[i] = a.table[i] < 0 ? padding : a.data + a.table[i] * a.stride;
  a.is_signed ? multiply_depthwise_columns<true>(problem, pieces) : multiply_depthwise_columns<false>(problem, pieces);
}

void multiply_bytes(const IntegerGemm& problem, bool vnni, Scratch& scratch) {
  if (vnni) return multiply_byte_blocks<kMayHaveVnni>(problem, scratch);
  multiply_byte_blocks<false>(problem, scratch);
}

/// `from` is the strip's first column.
void pack_byte_strip(const uint8_t* from, const PackedBytes& layout, int64_t columns, uint8_t* strip) {
  constexpr int64_t kColumns = PackedBytes::kStripColumns;
  const int32_t shift = layout.is_signed ? 0 : 128;
  for (int64_t column = 0; column < kColumns; column += kLanes) {
    IntVector sums = broadcast_int(0);
    for (int64_t k = 0; k < layout.depth; k += 4) {
      IntVector quads = broadcast_int(0);
      for (int i = 0; i < 4 && k + i < layout.depth && column < columns; ++i) {
        const IntVector values = load_codes(from + (k + i) * layout.columns + column, {shift - 128, shift + 127},
                                            std::min(kLanes, columns - column)) -
                                 broadcast_int(shift);
        sums += values;
        quads = hn::Or(quads, hn::ShiftLeftSame(hn::And(values, broadcast_int(0xff)), 8 * i));
      }
      store_ints(quads, strip + (k / 4 + 1) * kByteLine + 4 * column, AllLanes());
    }
    store_ints(sums, strip + 4 * column, AllLanes());
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {
namespace {

bool has_vnni() {
#ifdef __x86_64__
  return active_target == Target::avx512 ? __builtin_cpu_supports("avx512vnni") : __builtin_cpu_supports("avxvnni");
#else
  return false;
#endif
}

/// The part that computes some rows, and some columns from a multiple of the strips' width on.
IntegerGemm integer_gemm_part(IntegerGemm part, int64_t row, int64_t end_row, int64_t column, int64_t end_column) {
  const auto advance = [](auto*& pointer, int64_t distance) { pointer += pointer ? distance : 0; };
  part.rows = end_row - row;
  part.a.table ? advance(part.a.table, row * part.a.segments) : advance(part.a.data, row * part.a.stride);
  part.a.zeros += row;
  part.b.data += column / PackedBytes::kStripColumns * part.b.strip_bytes();
  part.b.columns = end_column - column;
  part.b_zeros += column;
  part.c = static_cast<uint8_t*>(part.c) + (row * part.c_stride + column) * (part.epilogue.column_scales ? 1 : 4);
  advance(part.epilogue.bias, column);
  advance(part.epilogue.column_scales, column);
  advance(part.epilogue.row_scales, row);
  return part;
}

}  // namespace

bool vnni_allowed = true;

void pack_bytes(const uint8_t* matrix, const PackedBytes& layout, uint8_t* packed, ThreadPool& pool) {
  constexpr int64_t kColumns = PackedBytes::kStripColumns;
  pool.for_ranges(ceil_div(layout.columns, kColumns), layout.strip_bytes(), [&](int64_t begin, int64_t end, Scratch&) {
    for (int64_t strip = begin; strip < end; ++strip) {
      TINFER_DISPATCH(pack_byte_strip)(matrix + strip * kColumns, layout,
                                       std::min(kColumns, layout.columns - strip * kColumns),
                                       packed + strip * layout.strip_bytes());
    }
  });
}

void integer_gemm(const IntegerGemm& problem, Scratch& scratch) {
  TINFER_DISPATCH(multiply_bytes)(problem, vnni_allowed && has_vnni(), scratch);
}

void integer_depthwise(const IntegerGemm& problem, Scratch& scratch) {
  TINFER_DISPATCH(multiply_depthwise)(problem, scratch);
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
    integer_gemm(by_rows ? integer_gemm_part(problem, cut(task), cut(task + 1), 0, columns)
                         : integer_gemm_part(problem, 0, rows, cut(task), cut(task + 1)),
                 scratch);
  });
}

}  // namespace tinfer::kernels
#endif
