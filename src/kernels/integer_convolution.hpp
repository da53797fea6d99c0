// Convolution of 8-bit codes with a channels-last result, over any number of axes.
#pragma once

#include "kernels/code_band.hpp"
#include "kernels/integer_gemm.hpp"

namespace tinfer::kernels {

/// The sizes of a convolution's weights, and how they are packed.
///
/// Each row of the GEMM is made of segments of the image. Narrow groups are bundled into one matrix with blocks on its
/// diagonal, so that they fill a vector. The columns' zero points follow the matrices.
struct ByteFilter {
  int64_t groups;
  int64_t inputs;   ///< Of each group.
  int64_t outputs;  ///< Of each group.
  int64_t taps;
  int64_t adjacent_taps;  ///< Those along the last axis if they are not dilated, or else 1.
  bool is_signed;
  bool taps_first = false;  ///< Whether it is packed from [outputs, taps, inputs / groups]. Not if it is depthwise.

  bool is_depthwise() const { return inputs == 1 && outputs == 1 && groups > 1; }
  int64_t output_channels() const { return groups * outputs; }

  int64_t bundled_groups() const;
  /// A segment spans several taps if it has all the channels of each.
  int64_t segment_taps() const { return bundled_groups() == groups ? adjacent_taps : 1; }
  int64_t segment_bytes() const { return segment_taps() * bundled_groups() * inputs; }
  /// The matrix of one bundle. Each segment is filled up to a multiple of four by weights that stand for 0.
  PackedBytes matrix() const;

  int64_t packed_bytes() const;
};

/// `weights` are [outputs, inputs / groups, taps], with a zero point for each output.
void pack_byte_filter(const ByteFilter& filter, const uint8_t* weights, const int32_t* zeros, uint8_t* packed,
                      ThreadPool& pool);

struct IntegerConvolution {
  Window window;
  ByteFilter filter;
  const uint8_t* weights;
  CodeImage input;
  void* output;
  IntegerEpilogue epilogue;  ///< With a row for each output pixel.
};

/// Is told of each run of the output's elements once it is complete, and while it is in that thread's cache.
using FinishedRun = FunctionRef<void(int64_t first, int64_t count)>;

void convolve_codes(IntegerConvolution conv, FinishedRun finished, ThreadPool& pool);

}  // namespace tinfer::kernels
