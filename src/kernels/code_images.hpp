// Pools and channel moves for dense channels-last images of int8 or uint8.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/axis.hpp"
#include "kernels/select_channels.hpp"

namespace tinfer::kernels {

/// A window that misses the input gives the lowest code.
void maximize_codes(const Window& window, Pixels<const uint8_t> x, bool is_signed, uint8_t* y, ThreadPool& pool);

/// Writes the `view.inner` sums of one matrix of `view.length` rows.
void sum_codes(const uint8_t* x, bool is_signed, AxisView view, int64_t* sums, Scratch& scratch);

/// As `select_channels`.
void select_code_channels(std::span<const Pixels<const uint8_t>> images, std::span<const ChannelSource> sources,
                          int64_t pixels, uint8_t* y, ThreadPool& pool);

}  // namespace tinfer::kernels
