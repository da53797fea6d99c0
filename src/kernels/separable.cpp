#include "kernels/separable.hpp"

#include <algorithm>
#include <cstring>

#include "core/arithmetic.hpp"
#include "kernels/depthwise.hpp"
#include "kernels/shares.hpp"

namespace tinfer::kernels {
namespace {

/// The floats of a band of rows, which stays in the second-level cache along with the weights.
constexpr int64_t kBandFloats = 96 << 10;
/// A thread computes again the rows that its windows share with another's, so it needs this many of its own.
constexpr int64_t kMinThreadRows = 3;

/// The input rows under `rows` rows of windows.
int64_t rows_under(const WindowAxis& height, int64_t rows) {
  return std::min(height.input, (rows - 1) * height.stride + (height.kernel - 1) * height.dilation + 1);
}

/// Joins the stages by buffers for so many pixels before and after the depthwise one.
void connect_stages(SeparableBlock& block, int64_t pixels_before, int64_t pixels_after, Scratch& scratch) {
  // At a stride that is too round, one channel of many pixels would crowd into a few sets of the cache.
  const int64_t lines = ceil_div(block.depthwise.filter.input_channels(), 16);
  const int64_t stride = (lines % 4 == 0 && lines > 4 ? lines + 1 : lines) * 16;
  const auto connect = [&](Convolution& from, Convolution& to, int64_t pixels) {
    from.output = {.data = scratch.take<float>(pixels * stride), .stride = stride};
    to.input = {.data = from.output.data, .stride = stride};
  };
  if (block.expand) connect(*block.expand, block.depthwise, pixels_before);
  if (block.project) connect(block.depthwise, *block.project, pixels_after);
}

/// Takes bands of output rows, in order, through all the stages.
class BandSweep {
 public:
  BandSweep(const SeparableBlock& block, int64_t band, Scratch& scratch)
      : block_(block),
        height_(block.depthwise.window.axes[0]),
        width_(block.depthwise.window.axes[1]),
        scratch_(scratch) {
    connect_stages(block_, rows_under(height_, band) * width_.input, band * width_.output, scratch);
  }

  /// The rows are numbered through the batch, and belong to one image.
  void compute(int64_t first_row, int64_t rows) {
    if (block_.expand) {
      const auto input_pixel = [&](int64_t row) {
        return (first_row / height_.output * height_.input + std::clamp<int64_t>(row, 0, height_.input)) * width_.input;
      };
      const int64_t y = first_row % height_.output;
      expand(input_pixel(height_.source(y, 0)), input_pixel(height_.source(y + rows - 1, height_.kernel - 1) + 1));
    }
    const int64_t begin = first_row * width_.output;
    const int64_t end = begin + rows * width_.output;
    if (block_.project) block_.depthwise.output.first = block_.project->input.first = begin;
    convolve_pixels(block_.depthwise, begin, end, scratch_);
    if (block_.project) convolve_pixels(*block_.project, begin, end, scratch_);
  }

 private:
  /// Makes the buffer hold the pixels from `begin` up to `end`, keeping those that it has.
  void expand(int64_t begin, int64_t end) {
    Pixels<float>& buffer = block_.expand->output;
    const int64_t kept = std::max<int64_t>(expanded_ - begin, 0);
    if (kept > 0) std::memmove(buffer.data, buffer[begin], kept * buffer.stride * sizeof(float));
    buffer.first = block_.depthwise.input.first = begin;
    convolve_pixels(*block_.expand, begin + kept, end, scratch_);
    expanded_ = end;
  }

  SeparableBlock block_;
  const WindowAxis& height_;
  const WindowAxis& width_;
  Scratch& scratch_;
  int64_t expanded_ = 0;
};

void convolve_whole_stages(SeparableBlock block, ThreadPool& pool) {
  const Scratch::Frame frame(pool.scratch());
  connect_stages(block, block.depthwise.window.input_pixels(), block.depthwise.window.output_pixels(), pool.scratch());
  if (block.expand) convolve(*block.expand, pool);
  convolve(block.depthwise, pool);
  if (block.project) convolve(*block.project, pool);
}

void convolve_stages(const SeparableBlock& block, ThreadPool& pool) {
  const Window& window = block.depthwise.window;
  const WindowAxis& height = window.axes[0];
  const int64_t rows = window.output_rows();
  const auto weights_of = [](const std::optional<Convolution>& stage) {
    return stage ? stage->filter.packed_size() : 0;
  };
  if (weights_of(block.expand) + weights_of(block.project) > kMostSharedWeights ||
      rows < kMinThreadRows * pool.threads()) {
    return convolve_whole_stages(block, pool);
  }

  const int64_t row_floats =
      (height.stride * window.width().input + window.width().output) * block.depthwise.filter.input_channels();
  // The depthwise kernel takes rows in pairs.
  const int64_t band = round_up(std::clamp<int64_t>(kBandFloats / row_floats, 1, height.output), 2);
  for_each_share(rows, pool, [&](int64_t row, int64_t end, Scratch& scratch) {
    BandSweep sweep(block, band, scratch);
    while (row < end) {
      const int64_t left = std::min(end - row, height.output - row % height.output);
      const int64_t count = std::min(left, round_up(ceil_div(left, ceil_div(left, band)), 2));
      sweep.compute(row, count);
      row += count;
    }
  });
}

}  // namespace

void convolve_separable(SeparableBlock block, ThreadPool& pool) {
  if (!block.averages) return convolve_stages(block, pool);
  const Scratch::Frame frame(pool.scratch());
  Convolution& depthwise = block.depthwise;
  const int64_t stride = round_up(depthwise.filter.output_channels(), 16);
  const int64_t size = depthwise.window.output_rows() * stride;
  depthwise.row_sums = {.data = pool.scratch().take<float>(size), .stride = stride};
  convolve_stages(block, pool);
  average_row_sums(depthwise, block.averages);
}

}  // namespace tinfer::kernels
