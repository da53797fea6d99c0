#include <algorithm>
#include <cstring>

#include "kernels/integer_gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_gemm_pack.cpp"
#include <hwy/foreach_target.h>

#include "kernels/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kStripWidth = PackedBytes::kStripColumns;
constexpr int64_t kStripLine = PackedBytes::kLine;

/// Each of these writes the lines of one strip with the bytes as they are. `from` is its first column.
void interleave_byte_rows(const uint8_t* from, const PackedBytes& layout, int64_t columns, uint8_t* lines) {
  const int64_t depth = layout.depth;
  const int64_t stride = layout.columns;
  for (int64_t column = 0; column < columns; column += kLanes) {
    const int64_t lanes = std::min(kLanes, columns - column);
    for (int64_t k = 0; k < depth; k += 4) {
      IntVector quads = broadcast_int(0);
      TINFER_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (k + i == depth) break;
        quads = hn::Or(quads, hn::ShiftLeftSame(load_codes(from + (k + i) * stride + column, {0, 255}, lanes), 8 * i));
      }
      store_ints(quads, lines + k / 4 * kStripLine + 4 * column, AllLanes());
    }
  }
}

void interleave_byte_columns(const uint8_t* from, const PackedBytes& layout, int64_t columns, uint8_t* lines) {
  const int64_t depth = layout.depth;
  for (int64_t column = 0; column < columns; ++column, from += depth) {
    uint8_t* to = lines + 4 * column;
    int64_t k = 0;
    for (; k + 4 <= depth; k += 4, to += kStripLine) std::memcpy(to, from + k, 4);
    for (; k < depth; ++k) *to++ = from[k];
  }
}

/// Makes the bytes of a strip signed, clears those past the depth, and puts the sums of the columns in front.
void finish_byte_strip(const PackedBytes& layout, uint8_t* strip) {
  const int64_t depth = layout.depth;
  const IntVector flip = broadcast_int(layout.is_signed ? 0 : static_cast<int32_t>(0x80808080));
  for (int64_t column = 0; column < kStripWidth; column += kLanes) {
    IntVector sums = broadcast_int(0);
    uint8_t* at = strip + kStripLine + 4 * column;
    for (int64_t k = 0; k < depth; k += 4, at += kStripLine) {
      IntVector quads = hn::Xor(load_ints(at), flip);
      if (depth - k < 4) quads = hn::And(quads, broadcast_int((1 << 8 * (depth - k)) - 1));
      store_ints(quads, at, AllLanes());
      sums = add_byte_products<false>(sums, broadcast_int(0x01010101), quads);
    }
    store_ints(sums, strip + 4 * column, AllLanes());
  }
}

}  // namespace

void pack_strips_of_bytes(const uint8_t* matrix, bool transposed, const PackedBytes& layout, int64_t begin, int64_t end,
                          uint8_t* packed) {
  for (int64_t index = begin; index < end; ++index) {
    const int64_t first = index * kStripWidth;
    const int64_t columns = std::min(kStripWidth, layout.columns - first);
    uint8_t* strip = packed + index * layout.strip_bytes();
    if (columns < kStripWidth) std::memset(strip, 0, layout.strip_bytes());
    transposed ? interleave_byte_columns(matrix + first * layout.depth, layout, columns, strip + kStripLine)
               : interleave_byte_rows(matrix + first, layout, columns, strip + kStripLine);
    finish_byte_strip(layout, strip);
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {
namespace {

void pack_bytes_in_parallel(const uint8_t* matrix, bool transposed, const PackedBytes& layout, uint8_t* packed,
                            ThreadPool& pool) {
  pool.for_ranges(layout.strips(), layout.strip_bytes(), [&](int64_t begin, int64_t end, Scratch&) {
    pack_byte_strips(matrix, transposed, layout, begin, end, packed);
  });
}

}  // namespace

void pack_byte_strips(const uint8_t* matrix, bool transposed, const PackedBytes& layout, int64_t begin, int64_t end,
                      uint8_t* packed) {
  TINFER_DISPATCH(pack_strips_of_bytes)(matrix, transposed, layout, begin, end, packed);
}

void pack_bytes(const uint8_t* matrix, const PackedBytes& layout, uint8_t* packed, ThreadPool& pool) {
  pack_bytes_in_parallel(matrix, false, layout, packed, pool);
}

void pack_transposed_bytes(const uint8_t* matrix, const PackedBytes& layout, uint8_t* packed, ThreadPool& pool) {
  pack_bytes_in_parallel(matrix, true, layout, packed, pool);
}

}  // namespace tinfer::kernels
#endif
