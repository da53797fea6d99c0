// The register tiles of the GEMM, and the layout of the packed operand that they read.
//
// A packed matrix is a sequence of panels. A panel holds `kPanelColumns` columns, row after row; the last is only as
// many vectors wide as it needs to be, and is padded with zeros.
#if defined(TINFER_KERNELS_GEMM_TILE_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TINFER_KERNELS_GEMM_TILE_INL_HPP
#undef TINFER_KERNELS_GEMM_TILE_INL_HPP
#else
#define TINFER_KERNELS_GEMM_TILE_INL_HPP
#endif

#include <algorithm>

#include "kernels/gemm.hpp"
#include "kernels/math-inl.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

inline constexpr int kPanelVectors = kLanes == 1 ? 4 : kRegisters / 8;
inline constexpr int64_t kPanelColumns = kPanelVectors * kLanes;
static_assert(kPackedColumnStep % kPanelColumns == 0);

/// As many rows as the registers can hold sums for, and as there are integer registers to address.
inline constexpr int kMaxTileRows = 8;
constexpr int tile_rows(int vectors) { return std::min(kMaxTileRows, kRegisters * 3 / 4 / vectors); }

/// One panel, over one block of the depth, against consecutive rows. Each tile moves it on to the rows that follow.
struct Strip {
  GemmRows a;
  int64_t segment_length;
  int64_t first_segment;
  int64_t first_offset;  ///< Within the first segment.
  int64_t depth;
  const float* b;
  int64_t columns;
  const float* bias;
  const float* addend;  ///< The residual, or the sums over earlier blocks of the depth.
  int64_t addend_stride;
  float* c;
  int64_t c_stride;
  Activation activation;
  const char* upcoming;   ///< The weights of the next strip, which are fetched a little at each step of this one.
  int64_t upcoming_step;  ///< In bytes.
};

template <int kRows, int kVectors>
class Tile {
 public:
  /// Computes `count` tiles, one below the other.
  static void run(Strip& strip, int64_t count) {
    for (; count > 0; --count) {
      Tile tile(strip);
      tile.multiply(strip);
      tile.finish(strip);
      advance(strip);
    }
  }

 private:
  /// Before AVX-512, a masked store is slow even when its mask is full.
  static HWY_INLINE bool is_whole(int vector, int64_t columns) {
    return vector + 1 < kVectors || (HWY_TARGET > HWY_AVX3 && columns == kVectors * kLanes);
  }
  static HWY_INLINE Vector load_part(const float* row, int vector, int64_t columns) {
    const int64_t first = vector * kLanes;
    return is_whole(vector, columns) ? load(row + first) : load(row + first, columns - first);
  }
  static HWY_INLINE void store_part(Vector part, float* row, int vector, int64_t columns) {
    const int64_t first = vector * kLanes;
    is_whole(vector, columns) ? store(part, row + first) : store(part, row + first, columns - first);
  }

  template <class Body>
  HWY_INLINE void for_each_sum(const Body& body) {
    TINFER_UNROLL
    for (int row = 0; row < kRows; ++row) {
      TINFER_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) body(sums_[row][vector], row, vector);
    }
  }

  HWY_INLINE explicit Tile(const Strip& strip) {
    TINFER_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      const Vector bias = strip.bias ? load_part(strip.bias, vector, strip.columns) : zeros();
      TINFER_UNROLL
      for (int row = 0; row < kRows; ++row) sums_[row][vector] = bias;
    }
  }

  HWY_INLINE void multiply(Strip& strip) {
    const float* b = strip.b;
    const char* upcoming = strip.upcoming;
    const int64_t upcoming_step = strip.upcoming_step;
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
      int64_t k = offset - end;
      do {
        __builtin_prefetch(upcoming, 0, 2);
        upcoming += upcoming_step;
        step(a, k, b);
        b += kVectors * kLanes;
      } while (++k != 0);
    }
    strip.upcoming = upcoming;
  }

  HWY_INLINE void step(const float* const* a, int64_t k, const float* b) {
    Vector weights[kVectors];
    TINFER_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) weights[vector] = load(b + vector * kLanes);
    for_each_sum([&](Vector& sum, int row, int vector)
                     TINFER_INLINE_LAMBDA { sum = hn::MulAdd(broadcast(a[row][k]), weights[vector], sum); });
  }

  HWY_INLINE void finish(const Strip& strip) {
    const int64_t columns = strip.columns;
    if (strip.addend) {
      for_each_sum([&](Vector& sum, int row, int vector) TINFER_INLINE_LAMBDA {
        sum += load_part(strip.addend + row * strip.addend_stride, vector, columns);
      });
    }
    const Activation& activation = strip.activation;
    const bool clips = activation.kind == Activation::Kind::clip;
    if (clips) {
      for_each_sum([&](Vector& sum, int, int)
                       TINFER_INLINE_LAMBDA { sum = clamp(sum, activation.alpha, activation.beta); });
    }
    for_each_sum([columns, c = strip.c, stride = strip.c_stride](Vector& sum, int row, int vector)
                     TINFER_INLINE_LAMBDA { store_part(sum, c + row * stride, vector, columns); });
    if (!clips && !activation.is_none()) activate_rows(activation, strip.c, kRows, columns, strip.c_stride);
  }

  static HWY_INLINE void advance(Strip& strip) {
    if (strip.a.table) {
      strip.a.table += kRows * strip.a.segments;
    } else {
      strip.a.data += kRows * strip.a.stride;
    }
    if (strip.addend) strip.addend += kRows * strip.addend_stride;
    strip.c += kRows * strip.c_stride;
  }

  Vector sums_[kRows][kVectors];
};

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
