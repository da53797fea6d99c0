#include "kernels/transpose.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/transpose.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// Each round rotates the bits of an element's position by one, until those of row and column have changed places.
HWY_INLINE void transpose_square([[maybe_unused]] Vector (&square)[kLanes]) {
#if HWY_TARGET != HWY_SCALAR
  TINFER_UNROLL for (int64_t round = 1; round < kLanes; round *= 2) {
    Vector next[kLanes];
    TINFER_UNROLL for (int64_t i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(kFloatTag, square[2 * i + 1], square[2 * i]);
      next[i + kLanes / 2] = hn::ConcatOdd(kFloatTag, square[2 * i + 1], square[2 * i]);
    }
    TINFER_UNROLL for (int64_t i = 0; i < kLanes; ++i) square[i] = next[i];
  }
#endif
}

template <class Count>
HWY_INLINE void transpose_block(const float* source, int64_t source_stride, float* target, int64_t target_stride,
                                Count rows, Count columns) {
  Vector square[kLanes];
  TINFER_UNROLL for (int64_t i = 0; i < kLanes; ++i) {
    square[i] = i < rows ? load(source + i * source_stride, columns) : zeros();
  }
  transpose_square(square);
  TINFER_UNROLL for (int64_t i = 0; i < kLanes; ++i) {
    if (i < columns) store(square[i], target + i * target_stride, rows);
  }
}

/// Calls `body` at each vector's offset in `count >= kLanes` elements. The last vector overlaps the one before it.
template <class Body>
HWY_INLINE void cover_with_vectors(int64_t count, const Body& body) {
  for (int64_t offset = 0; offset < count; offset += kLanes) body(std::min(offset, count - kLanes));
}

/// From two to four planes to pixels.
void interleave_planes(const float* planes, int64_t stride, float* pixels, int64_t channels, int64_t count) {
  cover_with_vectors(count, [&](int64_t i) HWY_ATTR {
    const auto plane = [&](int64_t channel) HWY_ATTR { return load(planes + channel * stride + i); };
    if (channels == 2) hn::StoreInterleaved2(plane(0), plane(1), kFloatTag, pixels + 2 * i);
    if (channels == 3) hn::StoreInterleaved3(plane(0), plane(1), plane(2), kFloatTag, pixels + 3 * i);
    if (channels == 4) hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), kFloatTag, pixels + 4 * i);
  });
}

/// From pixels to two to four planes.
void separate_planes(const float* pixels, float* planes, int64_t stride, int64_t channels, int64_t count) {
  cover_with_vectors(count, [&](int64_t i) HWY_ATTR {
    Vector v[4] = {zeros(), zeros(), zeros(), zeros()};
    if (channels == 2) hn::LoadInterleaved2(kFloatTag, pixels + 2 * i, v[0], v[1]);
    if (channels == 3) hn::LoadInterleaved3(kFloatTag, pixels + 3 * i, v[0], v[1], v[2]);
    if (channels == 4) hn::LoadInterleaved4(kFloatTag, pixels + 4 * i, v[0], v[1], v[2], v[3]);
    TINFER_UNROLL for (int64_t channel = 0; channel < 4; ++channel) {
      if (channel < channels) store(v[channel], planes + channel * stride + i);
    }
  });
}

HWY_INLINE void transpose_byte_square(const uint8_t* source, int64_t source_stride, uint8_t* target,
                                      int64_t target_stride) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  for (int64_t i = 0; i < kByteSquare; ++i) {
    for (int64_t j = 0; j < kByteSquare; ++j) target[i * target_stride + j] = source[j * source_stride + i];
  }
#else
  const hn::Full128<uint8_t> tag;
  hn::Vec128<uint8_t> square[kByteSquare];
  TINFER_UNROLL for (int64_t i = 0; i < kByteSquare; ++i) square[i] = hn::LoadU(tag, source + i * source_stride);
  TINFER_UNROLL for (int64_t round = 1; round < kByteSquare; round *= 2) {
    hn::Vec128<uint8_t> next[kByteSquare];
    TINFER_UNROLL for (int64_t i = 0; i < kByteSquare / 2; ++i) {
      next[2 * i] = hn::InterleaveLower(tag, square[i], square[i + kByteSquare / 2]);
      next[2 * i + 1] = hn::InterleaveUpper(tag, square[i], square[i + kByteSquare / 2]);
    }
    TINFER_UNROLL for (int64_t i = 0; i < kByteSquare; ++i) square[i] = next[i];
  }
  TINFER_UNROLL for (int64_t i = 0; i < kByteSquare; ++i) hn::StoreU(square[i], tag, target + i * target_stride);
#endif
}

}  // namespace

void transpose_bytes(const uint8_t* source, int64_t source_stride, uint8_t* target, int64_t target_stride, int64_t rows,
                     int64_t columns) {
  // The last squares overlap those before them.
  for (int64_t i = 0; i < columns; i += kByteSquare) {
    const int64_t column = std::min(i, columns - kByteSquare);
    for (int64_t j = 0; j < rows; j += kByteSquare) {
      const int64_t row = std::min(j, rows - kByteSquare);
      transpose_byte_square(source + row * source_stride + column, source_stride, target + column * target_stride + row,
                            target_stride);
    }
  }
}

void transpose(const float* source, int64_t source_stride, float* target, int64_t target_stride, int64_t rows,
               int64_t columns) {
  if (rows >= 2 && rows <= 4 && target_stride == rows && columns >= kLanes) {
    return interleave_planes(source, source_stride, target, rows, columns);
  }
  if (columns >= 2 && columns <= 4 && source_stride == columns && rows >= kLanes) {
    return separate_planes(source, target, target_stride, columns, rows);
  }
  for (int64_t column = 0; column < columns; column += kLanes) {
    for (int64_t row = 0; row < rows; row += kLanes) {
      const float* from = source + row * source_stride + column;
      float* to = target + column * target_stride + row;
      if (row + kLanes <= rows && column + kLanes <= columns) {
        transpose_block(from, source_stride, to, target_stride, AllLanes(), AllLanes());
      } else {
        transpose_block(from, source_stride, to, target_stride, std::min(kLanes, rows - row),
                        std::min(kLanes, columns - column));
      }
    }
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void transpose(const float* source, int64_t source_stride, float* target, int64_t target_stride, int64_t rows,
               int64_t columns) {
  TINFER_DISPATCH(transpose)(source, source_stride, target, target_stride, rows, columns);
}

void transpose_bytes(const uint8_t* source, int64_t source_stride, uint8_t* target, int64_t target_stride, int64_t rows,
                     int64_t columns) {
  TINFER_DISPATCH(transpose_bytes)(source, source_stride, target, target_stride, rows, columns);
}

}  // namespace tinfer::kernels
#endif
