#pragma once

#include <cstdint>

#include "tinfer/op/attributes.hpp"

namespace tinfer {

/// Where the channels lie among an image's axes. The batch is first, and there may be any number of spatial axes.
enum class DataFormat : uint8_t { nchw, nhwc };

inline DataFormat read_data_format(const Attributes& attributes) {
  return attributes.choice<DataFormat>("data_format", {"NCHW", "NHWC"});
}

constexpr int channel_axis(DataFormat format, int rank) { return format == DataFormat::nchw ? 1 : rank - 1; }
constexpr int first_spatial_axis(DataFormat format) { return format == DataFormat::nchw ? 2 : 1; }

}  // namespace tinfer
