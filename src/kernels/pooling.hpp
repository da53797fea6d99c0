// Float32 pooling of channels-last images over a sliding window.
#pragma once

#include <cstdint>

#include "kernels/convolution.hpp"
#include "tinfer/op/thread_pool.hpp"

namespace tinfer::kernels {

struct Pooling {
  enum class Kind : uint8_t {
    max,                   ///< NaN if the window holds one.
    average,               ///< Over the taps that fall on the input.
    average_with_padding,  ///< Counting the padding as zeros.
  };

  const Window& window;
  Kind kind;
  int64_t channels;
  Pixels<const float> input;
  Pixels<float> output;
};

/// Images of one channel, such as the planes of a channels-first one, are fast under windows up to this wide.
inline constexpr int64_t kWidestPlaneWindow = 16;

/// Whether the window is narrow and its padding small, so that a padded row is worth making.
bool pools_by_rows(const Window& window);

void pool_windows(const Pooling& pooling, ThreadPool& pool);

/// Computes the output pixels from `begin` up to `end` on the calling thread. A maximum may be given only whole rows.
void pool_range(const Pooling& pooling, int64_t begin, int64_t end, Scratch& scratch);

/// The same in two dimensions, for an input that is the output of `conv`. That is never stored whole.
void pool_convolution(const Convolution& conv, const Pooling& pooling, ThreadPool& pool);

}  // namespace tinfer::kernels
