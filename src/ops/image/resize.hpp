#pragma once

#include <utility>

#include "ops/image/resampling.hpp"
#include "tinfer/op/attributes.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// Inputs: the data, an optional region, and either scales or sizes. An empty one counts as absent.
/// It has no data format: `axes` says which axes the other inputs speak of.
class Resize final : public Op {
 public:
  enum Input : uint8_t { kX, kRegion, kScales, kSizes };
  enum class AspectRatio : uint8_t { stretch, not_larger, not_smaller };

  explicit Resize(const Attributes& attributes);

  std::string_view name() const override { return "Resize"; }
  std::string details() const override;
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

  /// Whether each element of the output is one of the input's.
  bool only_picks() const {
    return resampling_.mode == Resampling::Mode::nearest && resampling_.mapping != Resampling::Mapping::crop;
  }

  Ints axes;  ///< Empty for all of them.

 private:
  int64_t axis_count(int rank) const { return axes.empty() ? rank : std::ssize(axes); }
  int axis_at(int64_t index, int rank) const { return normalize_axis(axes.empty() ? index : axes[index], rank); }

  void relate_by_scales(Rules& r, const Dims& shape, const Tensor& scales) const;
  void relate_by_sizes(Rules& r, const Dims& shape, const Dims& sizes) const;
  /// The one scale that keeps the aspect ratio.
  double common_scale(const Shape& shape, std::span<const int64_t> sizes) const;
  ResampledAxis resampled_axis(const Context& c, int64_t index, const Shape& output) const;

  Resampling resampling_;
  AspectRatio aspect_ratio_;
};

}  // namespace tinfer
