// What is done with one panel of block-quantised weights: products with a few rows, and expansion to float32.
#if defined(TINFER_KERNELS_BLOCK_TILES_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TINFER_KERNELS_BLOCK_TILES_INL_HPP
#undef TINFER_KERNELS_BLOCK_TILES_INL_HPP
#else
#define TINFER_KERNELS_BLOCK_TILES_INL_HPP
#endif

#include <bit>
#include <cmath>

#include "kernels/block_gemm.hpp"
#include "kernels/gemm_tile-inl.hpp"
#include "kernels/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

inline constexpr int64_t kBlockLineBytes = kPanelColumns * sizeof(uint32_t);
inline constexpr int64_t kHalfRowBytes = kPanelColumns * sizeof(uint16_t);

template <class T, class Tag>
HWY_INLINE hn::Vec<Tag> widen_row(Tag tag, const std::byte* row, int vector) {
  return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<T, Floats>(), reinterpret_cast<const T*>(row) + vector * kLanes));
}

HWY_INLINE Vector widen_halves(DType dtype, const std::byte* row, int vector) {
  if (dtype == DType::float16) return widen_row<hwy::float16_t>(kFloatTag, row, vector);
  return hn::BitCast(kFloatTag, hn::ShiftLeft<16>(widen_row<uint16_t>(kIntTag, row, vector)));
}

/// Fetches as many `bytes` as are about to be read, far enough on to cover the latency of memory at its full bandwidth.
HWY_INLINE void prefetch_blocks(const std::byte* next, int64_t bytes) {
  constexpr int64_t kAhead = 8192;
  for (int64_t offset = 0; offset < bytes; offset += kAlignment) __builtin_prefetch(next + kAhead + offset, 0, 2);
}

/// Reads the blocks of a panel in order. `vector` counts across the panel's columns.
class BlockReader {
 public:
  BlockReader(const BlockFormat& format, const std::byte* blocks)
      : scale_type_(format.scale_type),
        zero_type_(format.zero_type),
        zero_(static_cast<float>(format.zero)),
        zeros_offset_(format.scale_bytes() * kPanelColumns),
        lines_offset_(zeros_offset_ + format.zero_bytes() * kPanelColumns),
        line_(blocks) {}

  HWY_INLINE void start_block() {
    header_ = line_;
    prefetch_blocks(line_, lines_offset_);
    line_ += lines_offset_;
  }

  HWY_INLINE void next_line() {
    prefetch_blocks(line_, kBlockLineBytes);
    line_ += kBlockLineBytes;
  }

  HWY_INLINE IntVector words(int vector) const { return load_ints(line_ + vector * sizeof(Vector)); }

  HWY_INLINE Vector scales(int vector) const {
    if (scale_type_ == DType::float32) return load(reinterpret_cast<const float*>(header_) + vector * kLanes);
    return widen_halves(scale_type_, header_, vector);
  }

  HWY_INLINE bool zeros_vary() const { return zero_type_ != DType::undefined; }

  HWY_INLINE Vector zero_points(int vector) const {
    if (!zeros_vary()) return broadcast(zero_);
    const std::byte* row = header_ + zeros_offset_;
    if (zero_type_ == DType::uint8) return hn::ConvertTo(kFloatTag, widen_row<uint8_t>(kIntTag, row, vector));
    return load(reinterpret_cast<const float*>(row) + vector * kLanes);
  }

 private:
  DType scale_type_;
  DType zero_type_;
  float zero_;
  int64_t zeros_offset_;
  int64_t lines_offset_;
  const std::byte* header_ = nullptr;
  const std::byte* line_;
};

/// Calls `body(index)` for each index below a constant, with no loop left.
template <int kCount, class Body>
HWY_INLINE void unrolled(const Body& body) {
  TINFER_UNROLL
  for (int index = 0; index < kCount; ++index) body(index);
}

/// The float in which the lowest bit of a code that lies `shift` bits up the mantissa counts one.
HWY_INLINE Vector code_base(int shift) { return broadcast(static_cast<float>(1 << (23 - shift))); }

/// A code of each word plus its `code_base`, which is quicker to get than the code alone.
template <int kBits>
HWY_INLINE Vector based_code(IntVector words, int byte, int quad) {
  const IntVector mask = broadcast_int(((1 << kBits) - 1) << quad * kBits);
  const IntVector base = hn::BitCast(kIntTag, code_base(quad * kBits));
  return hn::BitCast(kFloatTag, hn::OrAnd(base, hn::ShiftRightSame(words, 8 * byte), mask));
}

/// Writes `blocks` blocks as a panel of the float32 GEMM that is `vectors` wide.
template <int kBits>
void expand_panel(const BlockFormat& format, const std::byte* weights, int64_t blocks, int vectors, float* panel) {
  const int64_t width = vectors * kLanes;
  const int64_t block = format.block;
  for (int vector = 0; vector < vectors; ++vector) {
    BlockReader reader(format, weights);
    for (int64_t first = 0; first < blocks * block; first += block) {
      reader.start_block();
      const Vector scale = reader.scales(vector);
      const Vector zero = reader.zero_points(vector);
      for (int64_t k = first; k < first + block; k += 32 / kBits, reader.next_line()) {
        const IntVector words = reader.words(vector);
        unrolled<32 / kBits>([&](int i) TINFER_INLINE_LAMBDA {
          const Vector code = based_code<kBits>(words, i % 4, i / 4) - code_base(i / 4 * kBits);
          store((code - zero) * scale, panel + (k + i) * width + vector * kLanes);
        });
      }
    }
  }
}

/// The sums over one block are in registers, and are added to `totals` in memory.
template <int kRows, class Body>
HWY_INLINE void for_each_block_sum(const Body& body) {
  unrolled<kRows * kPanelVectors>([&](int i) TINFER_INLINE_LAMBDA { body(i % kRows, i / kRows); });
}

HWY_INLINE void add_to_total(Vector sum, Vector scale, float* totals, int row, int vector) {
  float* total = totals + row * kPanelColumns + vector * kLanes;
  store(hn::MulAdd(sum, scale, load(total)), total);
}

/// What the tiles share that leave the rows in float32.
struct UnroundedTile {
  /// Consecutive elements of a row.
  struct Piece {
    float values[BlockFormat::kLeastBlock];
  };

  static constexpr int kTallest = kRegisters / 8;

  static int64_t piece_length(const BlockFormat&) { return BlockFormat::kLeastBlock; }
  static HWY_INLINE void prepare(const BlockFormat&, const float* x, Piece& piece) {
    std::memcpy(piece.values, x, sizeof(piece));
  }
};

/// A product in float32, for whole zero points.
template <int kBits>
struct FloatBlockTile : UnroundedTile {
  /// `a` has the first piece of each row, then the second of each, and so on.
  template <int kRows>
  static void multiply(const BlockFormat& format, const std::byte* weights, const Piece* a, float* totals) {
    BlockReader reader(format, weights);
    const int64_t pieces = format.block / BlockFormat::kLeastBlock;
    for (int64_t blocks = format.blocks(); blocks > 0; --blocks) {
      reader.start_block();
      Vector offsets[kQuads][kPanelVectors];
      unrolled<kPanelVectors>([&](int vector) TINFER_INLINE_LAMBDA {
        const Vector zero = reader.zero_points(vector);
        unrolled<kQuads>([&](int quad)
                             TINFER_INLINE_LAMBDA { offsets[quad][vector] = zero + code_base(quad * kBits); });
      });
      // A single row has two sums for each column, so that additions do not wait for each other.
      constexpr int kSums = std::max(kRows, 2);
      Vector sums[kSums][kPanelVectors];
      for_each_block_sum<kSums>([&](int row, int vector) TINFER_INLINE_LAMBDA { sums[row][vector] = zeros(); });
      for (const Piece* end = a + pieces * kRows; a != end; a += kRows) {
        _Pragma("GCC unroll 1") for (int k = 0; k < BlockFormat::kLeastBlock; k += 4 * kQuads, reader.next_line()) {
          add_line<kRows>(reader, offsets, a, k, sums);
        }
      }
      unrolled<kPanelVectors>([&](int vector) TINFER_INLINE_LAMBDA {
        const Vector scale = reader.scales(vector);
        if constexpr (kRows == 1) sums[0][vector] += sums[1][vector];
        unrolled<kRows>([&](int row)
                            TINFER_INLINE_LAMBDA { add_to_total(sums[row][vector], scale, totals, row, vector); });
      });
    }
  }

 private:
  static constexpr int kQuads = 8 / kBits;

  template <int kRows>
  static HWY_INLINE void add_line(const BlockReader& reader, const Vector (&offsets)[kQuads][kPanelVectors],
                                  const Piece* a, int k, Vector (*sums)[kPanelVectors]) {
    unrolled<4 * kQuads>([&](int i) TINFER_INLINE_LAMBDA {
      const int byte = i / kQuads;
      const int quad = i % kQuads;
      for_each_block_sum<kRows>([&](int row, int vector) TINFER_INLINE_LAMBDA {
        const Vector weight = based_code<kBits>(reader.words(vector), byte, quad) - offsets[quad][vector];
        Vector& sum = sums[kRows == 1 ? i % 2 : row][vector];
        sum = hn::MulAdd(broadcast(a[row].values[k + 4 * quad + byte]), weight, sum);
      });
    });
  }
};

/// A product in float32 with weights of half floats. Its members are those of `FloatBlockTile`.
template <DType kType>
struct HalfBlockTile : UnroundedTile {
  template <int kRows>
  static void multiply(const BlockFormat& format, const std::byte* weights, const Piece* a, float* totals) {
    Vector sums[kRows][kPanelVectors];
    for_each_block_sum<kRows>([&](int row, int vector) TINFER_INLINE_LAMBDA { sums[row][vector] = zeros(); });
    for (const Piece* end = a + format.blocks() * kRows; a != end; a += kRows) {
      _Pragma("GCC unroll 1") for (int k = 0; k < BlockFormat::kLeastBlock; ++k, weights += kHalfRowBytes) {
        prefetch_blocks(weights, kHalfRowBytes);
        for_each_block_sum<kRows>([&](int row, int vector) TINFER_INLINE_LAMBDA {
          Vector& sum = sums[row][vector];
          sum = hn::MulAdd(broadcast(a[row].values[k]), widen_halves(kType, weights, vector), sum);
        });
      }
    }
    for_each_block_sum<kRows>([&](int row, int vector) TINFER_INLINE_LAMBDA {
      store(sums[row][vector], totals + row * kPanelColumns + vector * kLanes);
    });
  }

  /// As `expand_panel`.
  static void expand(const BlockFormat& format, const std::byte* weights, int64_t blocks, int vectors, float* panel) {
    for (int64_t k = 0; k < blocks * format.block; ++k, weights += kHalfRowBytes) {
      prefetch_blocks(weights, kHalfRowBytes);
      for (int vector = 0; vector < vectors; ++vector, panel += kLanes)
        store(widen_halves(kType, weights, vector), panel);
    }
  }
};

/// Consecutive elements of a row, rounded to multiples of a scale.
struct RoundedPiece {
  static constexpr int64_t kLongest = 32;

  int32_t quads[kLongest / 4];
  float scale;
  float sum;      ///< Of the codes.
  int32_t start;  ///< What a zero point that does not vary adds to a product with them.
};

/// A product in 8-bit integers. Its members are those of `FloatBlockTile`.
template <int kBits, bool kVnni>
struct RoundedBlockTile {
  using Piece = RoundedPiece;

  static constexpr int kTallest = kRegisters == 32 ? 6 : 4;

  static int64_t piece_length(const BlockFormat& format) { return std::min(format.block, Piece::kLongest); }

  static HWY_INLINE void prepare(const BlockFormat& format, const float* x, Piece& piece) {
    const int64_t length = piece_length(format);
    // Compared as integers, NaN is the largest, and so reaches the scale.
    IntVector largest = broadcast_int(0);
    for (int64_t i = 0; i < length; i += kLanes) largest = hn::Max(largest, hn::BitCast(kIntTag, hn::Abs(load(x + i))));
    const float range = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kIntTag, largest)));
    const Vector factor = broadcast(range > 0x1p-120F ? 127 / range : 0);
    const hn::Rebind<int8_t, Floats> bytes;
    Vector sums = zeros();
    for (int64_t i = 0; i < length; i += kLanes) {
      const Vector codes = hn::Round(load(x + i) * factor);
      hn::StoreU(hn::DemoteTo(bytes, hn::NearestInt(codes)), bytes, reinterpret_cast<int8_t*>(piece.quads) + i);
      sums += codes;
    }
    piece.scale = range / 127;
    piece.sum = std::isfinite(range) ? sum_of_lanes(sums) : 0;
    piece.start = format.zero_type == DType::undefined ? -format.zero * static_cast<int32_t>(piece.sum) : 0;
  }

  template <int kRows>
  static void multiply(const BlockFormat& format, const std::byte* weights, const Piece* a, float* totals) {
    BlockReader reader(format, weights);
    const int64_t length = piece_length(format);
    const int64_t pieces = format.block / length;
    for (int64_t blocks = format.blocks(); blocks > 0; --blocks) {
      reader.start_block();
      for (const Piece* end = a + pieces * kRows; a != end; a += kRows) {
        IntVector sums[kRows][kPanelVectors];
        for_each_block_sum<kRows>([&](int row, int vector) TINFER_INLINE_LAMBDA {
          sums[row][vector] = broadcast_int(kSumsPairs ? 0 : a[row].start);
        });
        // Around a loop, GCC keeps the sums in memory.
        const auto add_half = [&](int first) TINFER_INLINE_LAMBDA {
          unrolled<4 / kQuads>([&](int line) TINFER_INLINE_LAMBDA {
            add_line(reader, a, first + line * kQuads, sums);
            reader.next_line();
          });
        };
        add_half(0);
        if (length == Piece::kLongest) [[likely]] {
          add_half(4);
        }
        reader.zeros_vary() ? add_totals<true>(reader, a, sums, totals) : add_totals<false>(reader, a, sums, totals);
      }
    }
  }

 private:
  static constexpr int kQuads = 8 / kBits;
  /// Without VNNI, narrow codes are quicker to sum in 16 bits, which a piece cannot overflow.
  static constexpr bool kSumsPairs = !kVnni && kBits < 8;

  static HWY_INLINE IntVector add_quads(IntVector sum, IntVector codes, IntVector x) {
#if HWY_TARGET <= HWY_AVX2
    return kSumsPairs ? add_byte_pairs(sum, codes, x) : add_byte_products<kVnni>(sum, codes, x);
#elif HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
    return add_signed_byte_products(sum, codes, x);
#else
    return add_byte_products<false>(sum, codes, x);
#endif
  }

  template <int kRows>
  static HWY_INLINE void add_line(const BlockReader& reader, const Piece* a, int64_t first,
                                  IntVector (&sums)[kRows][kPanelVectors]) {
    const IntVector mask = broadcast_int(static_cast<int32_t>(0x01010101U * ((1U << kBits) - 1)));
    unrolled<kQuads>([&](int quad) TINFER_INLINE_LAMBDA {
      unrolled<kRows * kPanelVectors>([&](int i) TINFER_INLINE_LAMBDA {
        const int row = i / kPanelVectors;
        const int vector = i % kPanelVectors;
        const IntVector codes = hn::And(hn::ShiftRightSame(reader.words(vector), quad * kBits), mask);
        const IntVector x = broadcast_int(a[row].quads[first + quad]);
        sums[row][vector] = add_quads(sums[row][vector], codes, x);
      });
    });
  }

  template <bool kZerosVary, int kRows>
  static HWY_INLINE void add_totals(const BlockReader& reader, const Piece* a,
                                    const IntVector (&sums)[kRows][kPanelVectors], float* totals) {
    unrolled<kPanelVectors>([&](int vector) TINFER_INLINE_LAMBDA {
      const Vector scale = reader.scales(vector);
      const Vector zero = kZerosVary ? reader.zero_points(vector) : zeros();
      unrolled<kRows>([&](int row) TINFER_INLINE_LAMBDA {
        IntVector whole = sums[row][vector];
        if constexpr (kSumsPairs) whole = multiply_small(whole, broadcast_int(0x10001)) + broadcast_int(a[row].start);
        Vector sum = hn::ConvertTo(kFloatTag, whole);
        if constexpr (kZerosVary) sum = hn::NegMulAdd(zero, broadcast(a[row].sum), sum);
        add_to_total(sum, scale * broadcast(a[row].scale), totals, row, vector);
      });
    });
  }
};

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
