// Means and variances, and the normalisations built on them. They stay accurate when a mean dwarfs its deviation.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/activation.hpp"
#include "kernels/axis.hpp"
#include "tinfer/op/thread_pool.hpp"

namespace tinfer::kernels {

struct Moments {
  double count = 0;
  double mean = 0;
  double variance = 0;  ///< Biased: the mean of the squared deviations.

  /// Takes in the moments of more elements.
  void merge(const Moments& other) {
    const double total = count + other.count;
    const double share = other.count / total;
    const double distance = other.mean - mean;
    variance += share * (other.variance - variance + (1 - share) * distance * distance);
    mean += share * distance;
    count = total;
  }

  double inverse_deviation(double epsilon) const { return 1 / std::sqrt(variance + epsilon); }
};

/// The moments along the middle axis, for each outer and inner position. `T` is float or double.
template <class T>
void measure_moments(ThreadPool& pool, const T* x, AxisView view, Moments* moments);

/// `(x - centre) * scale + shift`, with each of the three given for each channel.
template <class T>
struct ChannelAffine {
  T* centre;
  T* scale;
  T* shift;

  ChannelAffine(T* table, int64_t channels) : centre(table), scale(centre + channels), shift(scale + channels) {}
  ChannelAffine(Scratch& scratch, int64_t channels) : ChannelAffine(scratch.take<T>(3 * channels), channels) {}

  /// The shift makes up for what `T` cannot hold of the mean.
  void set(int64_t channel, double mean, double factor, double bias) const {
    centre[channel] = static_cast<T>(mean);
    scale[channel] = static_cast<T>(factor);
    const double rest = centre[channel] - mean;
    shift[channel] = static_cast<T>(std::isfinite(rest * factor) ? bias + rest * factor : bias);
  }
};

/// The channels are the middle axis. `y` may be `x`.
void apply_affine(ThreadPool& pool, const float* x, AxisView view, const ChannelAffine<float>& affine, float* y,
                  const Activation& activation = {});
void apply_affine(ThreadPool& pool, const double* x, AxisView view, const ChannelAffine<double>& affine, double* y);

/// Layer normalisation or, when not centred, RMS normalisation.
struct RowNorm {
  int64_t length;
  bool centred;
  float epsilon;
  const float* scale;  ///< One for each column.
  const float* bias;   ///< One for each column, or null.
};

/// `y` may be `x`.
void normalize_rows(ThreadPool& pool, const float* x, int64_t rows, const RowNorm& norm, float* y);

}  // namespace tinfer::kernels
