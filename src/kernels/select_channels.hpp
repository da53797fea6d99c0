// Making pixels from any channels of the pixels of several images.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/window.hpp"
#include "tinfer/op/thread_pool.hpp"

namespace tinfer::kernels {

struct ChannelSource {
  int image;
  int64_t channel;
};

/// Writes `pixels` dense pixels that have a channel for each of `sources`. The images are dense too.
void select_channels(std::span<const Pixels<const float>> images, std::span<const ChannelSource> sources,
                     int64_t pixels, float* output, ThreadPool& pool);

}  // namespace tinfer::kernels
