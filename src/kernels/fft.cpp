#include "kernels/fft.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

namespace tinfer::kernels {
namespace {

/// `exp(-2 pi i k / n)`, exact at each quarter turn.
template <class T>
Complex<T> root_of_unity(int64_t k, int64_t n) {
  const double angle = std::numbers::pi / 2 * static_cast<double>(4 * k % n) / static_cast<double>(n);
  Complex<T> root{static_cast<T>(std::cos(angle)), static_cast<T>(-std::sin(angle))};
  for (int64_t quarter = 0; quarter < 4 * k / n; ++quarter) root = {root.imaginary, -root.real};
  return root;
}

template <class T>
Complex<T> times_minus_i(Complex<T> value) {
  return {value.imaginary, -value.real};
}

/// The transform of `kRadix` values. `roots` has the powers of the `kRadix`th root of unity.
template <class T, size_t kRadix>
[[gnu::always_inline]] inline std::array<Complex<T>, kRadix> butterfly(const std::array<Complex<T>, kRadix>& x,
                                                                       const std::array<Complex<T>, kRadix>& roots) {
  if constexpr (kRadix == 2) {
    return {x[0] + x[1], x[0] - x[1]};
  } else if constexpr (kRadix == 4) {
    const Complex<T> even = x[0] + x[2];
    const Complex<T> odd = x[1] + x[3];
    const Complex<T> turned = times_minus_i(x[1] - x[3]);
    return {even + odd, x[0] - x[2] + turned, even - odd, x[0] - x[2] - turned};
  } else {
    // Opposite inputs meet conjugate roots, and so do opposite outputs.
    std::array<Complex<T>, kRadix> y{x[0]};
#pragma GCC unroll 4
    for (size_t k = 1; k <= kRadix / 2; ++k) {
      y[0] = y[0] + (x[k] + x[kRadix - k]);
      Complex<T> even = x[0];
      Complex<T> odd{};
#pragma GCC unroll 4
      for (size_t j = 1; j <= kRadix / 2; ++j) {
        even = even + (x[j] + x[kRadix - j]) * roots[j * k % kRadix].real;
        odd = odd + (x[j] - x[kRadix - j]) * roots[j * k % kRadix].imaginary;
      }
      y[k] = even - times_minus_i(odd);
      y[kRadix - k] = even + times_minus_i(odd);
    }
    return y;
  }
}

/// One pass of Stockham's algorithm: it splits each of `ways` interleaved transforms into `kRadix` shorter ones.
template <class T, size_t kRadix>
void stockham_pass(int64_t length, int64_t ways, const Complex<T>* roots, const Complex<T>* x, Complex<T>* y) {
  const int64_t part = length / kRadix;
  std::array<Complex<T>, kRadix> own_roots;
  for (size_t k = 0; k < kRadix; ++k) own_roots[k] = roots[k * part];
  for (int64_t start = 0; start < part; start += ways) {
    for (int64_t way = 0; way < ways; ++way) {
      std::array<Complex<T>, kRadix> values;
#pragma GCC unroll 8
      for (size_t k = 0; k < kRadix; ++k) values[k] = x[k * part + start + way];
      values = butterfly(values, own_roots);
      y[kRadix * start + way] = values[0];
#pragma GCC unroll 8
      for (size_t k = 1; k < kRadix; ++k) y[kRadix * start + k * ways + way] = values[k] * roots[k * start];
    }
  }
}

template <class T>
constexpr std::pair<int64_t, decltype(&stockham_pass<T, 2>)> kFftPasses[] = {{4, stockham_pass<T, 4>},
                                                                             {2, stockham_pass<T, 2>},
                                                                             {3, stockham_pass<T, 3>},
                                                                             {5, stockham_pass<T, 5>},
                                                                             {7, stockham_pass<T, 7>}};

bool has_only_small_factors(int64_t length) {
  for (const auto& [radix, pass] : kFftPasses<float>) {
    while (length % radix == 0) length /= radix;
  }
  return length == 1;
}

}  // namespace

template <class T>
Fft<T>::Fft(int64_t length, Scratch& scratch)
    : length_(length),
      smooth_length_(has_only_small_factors(length) ? length
                                                    : static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length))),
      roots_(scratch.take<Complex<T>>(smooth_length_)) {
  for (int64_t k = 0; k < smooth_length_; ++k) {
    roots_[k] = 2 * k <= smooth_length_ ? root_of_unity<T>(k, smooth_length_) : roots_[smooth_length_ - k].conjugate();
  }
  if (smooth_length_ == length) return;

  chirp_ = scratch.take<Complex<T>>(length);
  chirp_spectrum_ = scratch.take<Complex<T>>(smooth_length_);
  std::fill_n(chirp_spectrum_, smooth_length_, Complex<T>{});
  for (int64_t k = 0; k < length; ++k) {
    chirp_[k] = root_of_unity<T>(k * k % (2 * length), 2 * length);
    chirp_spectrum_[k] = chirp_[k].conjugate() * (1 / static_cast<T>(smooth_length_));
    if (k > 0) chirp_spectrum_[smooth_length_ - k] = chirp_spectrum_[k];
  }
  const Scratch::Frame frame(scratch);
  transform_smooth(chirp_spectrum_, scratch.take<Complex<T>>(smooth_length_));
}

template <class T>
void Fft<T>::transform_smooth(Complex<T>* values, Complex<T>* spare) const {
  Complex<T>* current = values;
  int64_t ways = 1;
  for (const auto& [radix, pass] : kFftPasses<T>) {
    for (; smooth_length_ / ways % radix == 0; ways *= radix) {
      pass(smooth_length_, ways, roots_, current, spare);
      std::swap(current, spare);
    }
  }
  if (current != values) std::copy_n(current, smooth_length_, values);
}

template <class T>
void Fft<T>::transform(Complex<T>* values, Scratch& scratch) const {
  const Scratch::Frame frame(scratch);
  Complex<T>* spare = scratch.take<Complex<T>>(smooth_length_);
  if (!chirp_) return transform_smooth(values, spare);

  // Bluestein's algorithm: the transform is a convolution with a chirp, done at a length that is convenient.
  Complex<T>* padded = scratch.take<Complex<T>>(smooth_length_);
  for (int64_t k = 0; k < smooth_length_; ++k) padded[k] = k < length_ ? values[k] * chirp_[k] : Complex<T>{};
  transform_smooth(padded, spare);
  for (int64_t k = 0; k < smooth_length_; ++k) padded[k] = (padded[k] * chirp_spectrum_[k]).conjugate();
  transform_smooth(padded, spare);
  for (int64_t k = 0; k < length_; ++k) values[k] = padded[k].conjugate() * chirp_[k];
}

template class Fft<float>;
template class Fft<double>;

}  // namespace tinfer::kernels
