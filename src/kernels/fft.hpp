// The discrete Fourier transform of any length, in n log n steps.
#pragma once

#include <cstdint>

#include "tinfer/op/scratch.hpp"

namespace tinfer::kernels {

/// Unlike std::complex, its product does not branch on NaN.
template <class T>
struct Complex {
  T real;
  T imaginary;

  Complex conjugate() const { return {real, -imaginary}; }
  Complex operator+(Complex other) const { return {real + other.real, imaginary + other.imaginary}; }
  Complex operator-(Complex other) const { return {real - other.real, imaginary - other.imaginary}; }
  Complex operator*(T factor) const { return {real * factor, imaginary * factor}; }
  Complex operator*(Complex other) const {
    return {real * other.real - imaginary * other.imaginary, real * other.imaginary + imaginary * other.real};
  }
};

/// Holds the tables for one length, in memory from the scratch that it is made with. Threads may share it.
template <class T>
class Fft {
 public:
  Fft(int64_t length, Scratch& scratch);

  /// Replaces `length` values by their forward transform.
  void transform(Complex<T>* values, Scratch& scratch) const;

 private:
  /// The same for `smooth_length_` values, with as many spare ones.
  void transform_smooth(Complex<T>* values, Complex<T>* spare) const;

  int64_t length_;
  int64_t smooth_length_;  ///< The length if its factors are small, else that of Bluestein's convolution.
  Complex<T>* roots_;
  Complex<T>* chirp_ = nullptr;
  Complex<T>* chirp_spectrum_ = nullptr;
};

}  // namespace tinfer::kernels
