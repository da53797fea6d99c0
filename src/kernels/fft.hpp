// The discrete Fourier transform of any length, in n log n steps.
#pragma once

#include <cstdint>

#include "core/memory.hpp"

namespace tinfer::kernels {

/// Unlike std::complex, its product does not branch on NaN.
struct Complex {
  double real;
  double imaginary;

  Complex conjugate() const { return {real, -imaginary}; }
  Complex operator+(Complex other) const { return {real + other.real, imaginary + other.imaginary}; }
  Complex operator-(Complex other) const { return {real - other.real, imaginary - other.imaginary}; }
  Complex operator*(double factor) const { return {real * factor, imaginary * factor}; }
  Complex operator*(Complex other) const {
    return {real * other.real - imaginary * other.imaginary, real * other.imaginary + imaginary * other.real};
  }
};

/// Holds the tables for one length, in memory from the scratch that it is made with. Threads may share it.
class Fft {
 public:
  Fft(int64_t length, Scratch& scratch);

  /// Replaces `length` values by their forward transform.
  void transform(Complex* values, Scratch& scratch) const;

 private:
  /// The same for `smooth_length_` values, with as many spare ones.
  void transform_smooth(Complex* values, Complex* spare) const;

  int64_t length_;
  int64_t smooth_length_;  ///< The length if its factors are small, else that of Bluestein's convolution.
  Complex* roots_;
  Complex* chirp_ = nullptr;
  Complex* chirp_spectrum_ = nullptr;
};

}  // namespace tinfer::kernels
