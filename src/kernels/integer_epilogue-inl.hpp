// What becomes of the int32 sums of a tile.
#if defined(TINFER_KERNELS_INTEGER_EPILOGUE_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TINFER_KERNELS_INTEGER_EPILOGUE_INL_HPP
#undef TINFER_KERNELS_INTEGER_EPILOGUE_INL_HPP
#else
#define TINFER_KERNELS_INTEGER_EPILOGUE_INL_HPP
#endif

#include "kernels/epilogue-inl.hpp"
#include "kernels/integer-inl.hpp"
#include "kernels/integer_gemm.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

/// The epilogue of up to `kMaxVectors` vectors of columns, from just after the integer bias.
template <int kMaxVectors>
class IntegerResults {
 public:
  HWY_INLINE IntegerResults(const IntegerGemm& problem, int64_t column, int64_t columns)
      : epilogue_(problem.epilogue),
        c_(static_cast<uint8_t*>(problem.c) + column * epilogue_.result_bytes()),
        row_bytes_(problem.c_stride * epilogue_.result_bytes()),
        column_(column),
        columns_(columns) {
    const IntegerEpilogue& e = epilogue_;
    if (!e.column_scales) return;
    is_plain_ = e.only_scales_and_shifts();
    // Sums that go to a grid are scaled straight to its steps.
    const float scale = e.product_grid.step == 0 ? e.scale : e.scale / e.product_grid.step;
    // Adding minus zero keeps the sign of a product that is zero. One that was rounded to a code has none.
    const float no_bias = e.product_grid.step == 0 ? -0.0F : 0.0F;
    for_each_vector(columns, [&](int64_t i, auto lanes) TINFER_INLINE_LAMBDA {
      store(load(e.column_scales + column + i, lanes) * broadcast(scale), scales_ + i);
      store(e.real_bias ? load(e.real_bias + column + i, lanes) : broadcast(no_bias), biases_ + i);
    });
  }

  /// Starts on the cache lines of floats that `put` needs, which may be far away or with another core.
  HWY_INLINE void prefetch(int64_t first, int64_t rows) const {
    if (!epilogue_.gives_floats) return;
    const IntegerResidual& residual = epilogue_.residual;
    for (int64_t row = first; row < first + rows; ++row) {
      for (int64_t i = 0; i < columns_; i += 16) {
        __builtin_prefetch(c_ + row * row_bytes_ + 4 * i, 1);
        if (residual.floats) __builtin_prefetch(residual.floats + row * residual.stride + column_ + i);
      }
    }
  }

  /// Whether the sums are only scaled, shifted and stored as int8 or uint8. Shallow products spend much of their time
  /// on that, so `put_bytes` does it with no further test.
  HWY_INLINE bool gives_plain_bytes() const {
    return is_plain_ && !epilogue_.gives_floats && epilogue_.range.high - epilogue_.range.low == 255;
  }

  /// A function that takes a row and its sums, which may be in registers.
  template <int kVectors>
  HWY_INLINE auto put_bytes() const {
    const CodeRange range{.low = epilogue_.range.low, .high = epilogue_.range.low + 255};
    return [this, range, zero = epilogue_.zero, c = c_, row_bytes = row_bytes_,
            lanes = columns_ - (kVectors - 1) * kLanes](int64_t row, const auto& sum_at) TINFER_INLINE_LAMBDA {
      Vector x[kVectors];
      TINFER_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        x[i] = hn::MulAdd(hn::ConvertTo(kFloatTag, sum_at(i)), load(scales_ + i * kLanes), load(biases_ + i * kLanes));
      }
      store_codes(x, zero, range, c + row * row_bytes, lanes);
    };
  }

  /// Finishes `rows` rows from `first` on. `sums` has `kVectors` vectors for each, as many as the columns take.
  template <int kVectors>
  HWY_NOINLINE void put(int64_t first, int64_t rows, const int32_t* sums) const {
    if (gives_plain_bytes()) {
      const auto put_row = put_bytes<kVectors>();
      for (int64_t row = first; row < first + rows; ++row, sums += kVectors * kLanes) {
        put_row(row, [&](int i) TINFER_INLINE_LAMBDA { return load_ints(sums + i * kLanes); });
      }
      return;
    }
    // Copies, which the compiler need not load again after each store of bytes.
    const float zero = epilogue_.zero;
    const CodeRange range = epilogue_.range;
    const int64_t lanes = columns_ - (kVectors - 1) * kLanes;
    const int64_t row_bytes = row_bytes_;
    const bool scales = epilogue_.column_scales != nullptr;
    const bool gives_bytes = epilogue_.result_bytes() == 1;
    uint8_t* to = c_ + first * row_bytes;
    for (int64_t row = first; row < first + rows; ++row, sums += kVectors * kLanes, to += row_bytes) {
      Vector x[kVectors];
      TINFER_UNROLL
      for (int i = 0; i < kVectors; ++i) x[i] = hn::BitCast(kFloatTag, load_ints(sums + i * kLanes));
      if (scales) make_real(x, row, lanes);
      if (gives_bytes) {
        store_codes(x, zero, range, to, lanes);
        continue;
      }
      auto* floats = reinterpret_cast<float*>(to);
      TINFER_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        i + 1 < kVectors || lanes == kLanes ? store(x[i], floats + i * kLanes)
                                            : store(x[i], floats + i * kLanes, lanes);
      }
    }
  }

 private:
  /// Sets each vector to `function(vector, its first column)`.
  template <int kVectors, class Function>
  static HWY_INLINE void update(Vector (&x)[kVectors], const Function& function) {
    TINFER_UNROLL
    for (int i = 0; i < kVectors; ++i) x[i] = function(x[i], i * kLanes);
  }

  template <int kVectors, class Scales>
  HWY_INLINE void scale_and_shift(Vector (&x)[kVectors], const Scales& scales) const {
    const Grid& grid = epilogue_.product_grid;
    if (is_plain_ || grid.step == 0) {
      return update(
          x, [&](Vector sum, int64_t i) TINFER_INLINE_LAMBDA { return hn::MulAdd(sum, scales(i), load(biases_ + i)); });
    }
    update(x, [&](Vector sum, int64_t i) TINFER_INLINE_LAMBDA {
      return hn::MulAdd(whole_steps(sum * scales(i), grid), broadcast(grid.step), load(biases_ + i));
    });
  }

  /// `x` comes with the bits of the sums.
  template <int kVectors>
  HWY_INLINE void make_real(Vector (&x)[kVectors], int64_t row, int64_t lanes) const {
    const IntegerEpilogue& e = epilogue_;
    update(x, [](Vector bits, int64_t)
                  TINFER_INLINE_LAMBDA { return hn::ConvertTo(kFloatTag, hn::BitCast(kIntTag, bits)); });
    if (!is_plain_ && e.row_scales) {
      const Vector factor = broadcast(e.row_scales[row]);
      scale_and_shift(x, [&](int64_t i) TINFER_INLINE_LAMBDA { return load(scales_ + i) * factor; });
    } else {
      scale_and_shift(x, [&](int64_t i) TINFER_INLINE_LAMBDA { return load(scales_ + i); });
      if (is_plain_) return;
    }
    if (e.biased_grid.step != 0) {
      update(x, [&](Vector value, int64_t) TINFER_INLINE_LAMBDA { return snap(value, e.biased_grid); });
    }
    add_residual(x, row, lanes);
    e.activation.kind == Activation::Kind::gelu ? activate_tile_by<Activation::Kind::gelu>(e.activation, x)
                                                : activate_tile(e.activation, x);
    if (e.gives_floats) return;
    update(x, [&](Vector value, int64_t) TINFER_INLINE_LAMBDA { return value * broadcast(e.output_scale); });
  }

  template <int kVectors>
  HWY_INLINE void add_residual(Vector (&x)[kVectors], int64_t row, int64_t last_lanes) const {
    const IntegerResidual& residual = epilogue_.residual;
    const int64_t at = row * residual.stride + column_;
    const auto is_whole = [&](int64_t i) { return i < (kVectors - 1) * kLanes || last_lanes == kLanes; };
    if (residual.floats) {
      update(x, [&](Vector value, int64_t i) TINFER_INLINE_LAMBDA {
        return value + (is_whole(i) ? load(residual.floats + at + i) : load(residual.floats + at + i, last_lanes));
      });
    } else if (residual.codes) {
      const IntVector flip = broadcast_int(residual.is_signed ? 128 : 0);
      const Vector zero = broadcast(residual.zero + (residual.is_signed ? 128.0F : 0.0F));
      update(x, [&](Vector value, int64_t i) TINFER_INLINE_LAMBDA {
        const uint8_t* from = residual.codes + at + i;
        const IntVector bytes =
            is_whole(i) ? hn::PromoteTo(kIntTag, hn::LoadU(kCodeTag, from)) : load_codes(from, {0, 255}, last_lanes);
        return hn::MulAdd(hn::ConvertTo(kFloatTag, hn::Xor(bytes, flip)) - zero, broadcast(residual.scale), value);
      });
    }
  }

  HWY_ALIGN float scales_[kMaxVectors * kLanes];
  HWY_ALIGN float biases_[kMaxVectors * kLanes];
  const IntegerEpilogue& epilogue_;
  uint8_t* c_;
  int64_t row_bytes_;
  int64_t column_;
  int64_t columns_;
  bool is_plain_ = false;  ///< Whether a scale and a bias are all there is.
};

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
