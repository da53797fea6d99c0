// A division of pixels among threads that is the same from one layer to the next, so that each finds its own in its
// cache.
#pragma once

#include "tinfer/op/thread_pool.hpp"

namespace tinfer::kernels {

/// The floats of weights that each thread can afford to read for only a few rows of pixels.
inline constexpr int64_t kMostSharedWeights = 512 << 10;

/// Whether each thread would get enough pixels to pay for reading all of a light layer's weights.
inline bool fills_shares(int64_t pixels, const ThreadPool& pool) { return pixels >= 16 * int64_t{pool.threads()}; }

/// Calls `body(begin, end, scratch)` on one range of `count` items for each thread.
void for_each_share(int64_t count, ThreadPool& pool, const auto& body) {
  pool.for_each(pool.threads(), [&](int64_t share, Scratch& scratch) {
    body(count * share / pool.threads(), count * (share + 1) / pool.threads(), scratch);
  });
}

}  // namespace tinfer::kernels
