#include "kernels/separable.hpp"

#include "kernels/bands.hpp"
#include "kernels/depthwise.hpp"
#include "kernels/grouped.hpp"
#include "kernels/shares.hpp"
#include "kernels/sliding_depthwise.hpp"

namespace tinfer::kernels {
namespace {

/// A thread computes again the rows that its windows share with another's, so it needs this many of its own.
constexpr int64_t kMinThreadRows = 3;

/// At a stride that is too round, one channel of many pixels would crowd into a few sets of the cache.
int64_t wide_stride(const SeparableBlock& block) {
  const int64_t lines = ceil_div(block.depthwise.filter.input_channels(), 16);
  return (lines % 4 == 0 && lines > 4 ? lines + 1 : lines) * 16;
}

/// Joins two stages by a buffer for so many pixels.
void connect_stages(Convolution& from, Convolution& to, int64_t pixels, int64_t stride, Scratch& scratch) {
  from.output = {.data = scratch.take<float>(pixels * stride), .stride = stride};
  to.input = {.data = from.output.data, .stride = stride};
}

/// Whether the depthwise stage can round its results as the last stage would.
bool passes_bf16(const SeparableBlock& block) {
  const Filter& filter = block.depthwise.filter;
  return block.project && block.project->filter.bf16 && block.project->filter.groups == 1 && filter.is_depthwise() &&
         filter.groups % 2 == 0 && suits_sliding_depthwise(block.depthwise);
}

/// Takes some output rows, a band at a time, through all the stages.
void convolve_in_bands(SeparableBlock block, int64_t first_row, int64_t end_row, Scratch& scratch) {
  Convolution& depthwise = block.depthwise;
  const Window& window = depthwise.window;
  const int64_t width = window.width().output;
  const int64_t band = band_rows(window, depthwise.filter.input_channels());
  std::optional<RollingRows> expanded;
  if (block.expand) expanded.emplace(*block.expand, window, band, wide_stride(block), scratch);
  const bool bf16 = passes_bf16(block);
  if (block.project) {
    connect_stages(depthwise, *block.project, band * width, wide_stride(block) / (bf16 ? 2 : 1), scratch);
    block.project->bf16_input = bf16;
  }
  for_each_band(window, band, first_row, end_row, [&](int64_t begin, int64_t end) {
    if (expanded) depthwise.input = expanded->under(begin, end);
    if (block.project) depthwise.output.first = block.project->input.first = begin * width;
    bf16 ? slide_depthwise(depthwise, begin, end, true)
         : convolve_pixels(depthwise, begin * width, end * width, scratch);
    if (block.project) convolve_pixels(*block.project, begin * width, end * width, scratch);
  });
}

void convolve_whole_stages(SeparableBlock block, ThreadPool& pool) {
  Scratch& scratch = pool.scratch();
  const Scratch::Frame frame(scratch);
  Convolution& depthwise = block.depthwise;
  const int64_t stride = wide_stride(block);
  if (block.expand) connect_stages(*block.expand, depthwise, depthwise.window.input_pixels(), stride, scratch);
  if (block.project) connect_stages(depthwise, *block.project, depthwise.window.output_pixels(), stride, scratch);
  if (block.expand) convolve(*block.expand, pool);
  convolve(depthwise, pool);
  if (block.project) convolve(*block.project, pool);
}

void convolve_stages(const SeparableBlock& block, ThreadPool& pool) {
  const int64_t rows = block.depthwise.window.output_rows();
  const auto weights_of = [](const std::optional<Convolution>& stage) {
    return stage ? stage->filter.packed_size() : 0;
  };
  const bool takes_bands = block.depthwise.filter.is_depthwise() || has_narrow_groups(block.depthwise);
  if (!takes_bands || weights_of(block.expand) + weights_of(block.project) > kMostSharedWeights ||
      rows < kMinThreadRows * pool.threads()) {
    return convolve_whole_stages(block, pool);
  }
  for_each_share(rows, pool,
                 [&](int64_t begin, int64_t end, Scratch& scratch) { convolve_in_bands(block, begin, end, scratch); });
}

}  // namespace

void convolve_separable(SeparableBlock block, ThreadPool& pool) {
  // After a stage in bfloat16, the depthwise activation need be no more exact than that.
  if (block.depthwise.filter.is_depthwise()) block.depthwise.filter.bf16 = block.expand && block.expand->filter.bf16;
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
