// What the register tiles of the GEMM share, and the layout of the packed operand.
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
#include <array>

#include "core/memory.hpp"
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

/// The floats of the left operand that stay in the second-level cache while the panels pass.
inline constexpr int64_t kLeftBlockFloats = 112 << 10;

/// The size of the equal parts, of at most `limit`, that `total` is best cut into.
constexpr int64_t even_part(int64_t total, int64_t limit) {
  return total <= limit ? total : ceil_div(total, ceil_div(total, limit));
}

HWY_INLINE void prefetch_for_writing(const float* address) {
#if HWY_ARCH_X86_64
  asm("prefetchw (%0)" : : "r"(address));  // The builtin needs a compiler flag for it.
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Where the sums of one panel go, for one block of the depth. Each tile moves it on to the rows that follow.
struct Destination {
  Destination(const Gemm& problem, int64_t column, int64_t columns, bool is_first_block, bool is_last_block)
      : columns(columns), c(problem.c + column), c_stride(problem.c_stride) {
    const Epilogue& epilogue = problem.epilogue;
    if (is_last_block) activation = epilogue.activation;
    if (!is_first_block) return;
    bias = epilogue.bias ? epilogue.bias + column : nullptr;
    addend = epilogue.residual ? epilogue.residual + column : nullptr;
    addend_stride = epilogue.residual_stride;
  }

  int64_t columns;
  float* c;
  int64_t c_stride;
  const float* bias = nullptr;
  const float* addend = c;  ///< The residual, or the sums over earlier blocks.
  int64_t addend_stride = c_stride;
  Activation activation;
};

/// Fetches the weights of the next strip into the second-level cache, a little at each step of this one.
class Prefetcher {
 public:
  Prefetcher(const float* weights, int64_t floats_per_step, int64_t tiles)
      : next_(reinterpret_cast<const char*>(weights)), stride_(ceil_div(floats_per_step * sizeof(float), tiles)) {}

  /// A tile of very few rows is bound by its loads, and has none to spare.
  template <int kRows>
  HWY_INLINE void step() {
    if constexpr (kRows <= 2) return;
    __builtin_prefetch(next_, 0, 2);
    if (stride_ > kLine) [[unlikely]] {
      for (int64_t offset = kLine; offset < stride_; offset += kLine) __builtin_prefetch(next_ + offset, 0, 2);
    }
    next_ += stride_;
  }

 private:
  static constexpr int64_t kLine = kAlignment;

  const char* next_;
  int64_t stride_;
};

template <int kRows, int kVectors>
class TileSums {
 protected:
  template <class Body>
  HWY_INLINE void for_each_sum(const Body& body) {
    TINFER_UNROLL
    for (int row = 0; row < kRows; ++row) {
      TINFER_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) body(sums_[row][vector], row, vector);
    }
  }

  static HWY_INLINE std::array<Vector, kVectors> biases(const Destination& to) {
    std::array<Vector, kVectors> values;
    TINFER_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      values[vector] = to.bias ? load_part(to.bias, vector, last_lanes(to)) : zeros();
    }
    return values;
  }

  /// Starts on the cache lines that `finish` needs, which may be far away or with another core.
  static HWY_INLINE void prefetch(const Destination& to) {
    for (int row = 0; row < kRows; ++row) {
      TINFER_UNROLL
      for (int column = 0; column < kVectors * kLanes; column += kAlignment / sizeof(float)) {
        prefetch_for_writing(to.c + row * to.c_stride + column);
        if (to.addend) __builtin_prefetch(to.addend + row * to.addend_stride + column);
      }
    }
  }

  HWY_INLINE void finish(Destination& to) {
    const uint8_t lanes = last_lanes(to);
    if (to.addend) {
      for_each_sum([&](Vector& sum, int row, int vector)
                       TINFER_INLINE_LAMBDA { sum += load_part(to.addend + row * to.addend_stride, vector, lanes); });
      to.addend += kRows * to.addend_stride;
    }
    const Activation& activation = to.activation;
    const bool clips = activation.kind == Activation::Kind::clip;
    if (clips) {
      for_each_sum([&](Vector& sum, int, int)
                       TINFER_INLINE_LAMBDA { sum = clamp(sum, activation.alpha, activation.beta); });
    }
    for_each_sum([lanes, c = to.c, stride = to.c_stride](Vector& sum, int row, int vector)
                     TINFER_INLINE_LAMBDA { store_part(sum, c + row * stride, vector, lanes); });
    if (!clips && !activation.is_none()) activate_rows(activation, to.c, kRows, to.columns, to.c_stride);
    to.c += kRows * to.c_stride;
  }

  Vector sums_[kRows][kVectors];

 private:
  /// The columns in the last vector. A narrow type spares each mask a check of its range.
  static HWY_INLINE uint8_t last_lanes(const Destination& to) { return to.columns - (kVectors - 1) * kLanes; }

  /// Before AVX-512, a masked store is slow even when its mask is full.
  static HWY_INLINE bool is_whole(int vector, uint8_t lanes) {
    return vector + 1 < kVectors || (HWY_TARGET > HWY_AVX3 && lanes == kLanes);
  }
  static HWY_INLINE Vector load_part(const float* row, int vector, uint8_t lanes) {
    return is_whole(vector, lanes) ? load(row + vector * kLanes) : load(row + vector * kLanes, lanes);
  }
  static HWY_INLINE void store_part(Vector part, float* row, int vector, uint8_t lanes) {
    is_whole(vector, lanes) ? store(part, row + vector * kLanes) : store(part, row + vector * kLanes, lanes);
  }
};

template <template <int, int> class Tile, int kVectors, int... kIndex>
constexpr auto tiles_of_width(std::integer_sequence<int, kIndex...>) {
  return std::array<decltype(&Tile<1, 1>::run), kMaxTileRows>{&Tile<kIndex + 1, kVectors>::run...};
}

/// `Tile<rows, vectors>::run(strip, count)` computes `count` tiles, one below the other. This is the table of those
/// functions, by vectors and then by rows, each less one.
template <template <int, int> class Tile, int kMaxVectors, int kMaxRows = kMaxTileRows>
constexpr auto tile_table() {
  return []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{tiles_of_width<Tile, kIndex + 1>(
        std::make_integer_sequence<int, std::min(kMaxRows, tile_rows(kIndex + 1))>())...};
  }(std::make_integer_sequence<int, kMaxVectors>());
}

/// Tiles of nearly equal height, so that no thin one is left over at the end.
struct RowTiling {
  RowTiling(int64_t rows, int64_t max_height)
      : count(rows > max_height ? ceil_div(rows, max_height) : 1),
        height(count == 1 ? rows : rows / count),
        taller(rows - height * count) {}

  void run(const auto& tiles_by_height, auto& strip) const {
    if (taller > 0) tiles_by_height[height](strip, taller);
    tiles_by_height[height - 1](strip, count - taller);
  }

  int64_t count;
  int64_t height;
  int64_t taller;  ///< How many have one more row.
};

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
