#pragma once

#include <optional>

#include "graph/graph.hpp"
#include "ops/spatial/conv.hpp"

namespace tinfer {

/// A 2-D depthwise PackedConv with a pointwise one or a stem before it, a pointwise one after it, or both.
/// Narrow groups may take the place of the depthwise stage, and then have no second output.
/// Inputs: the image, the last stage's residual, and then the weights and the bias of each of the three stages.
/// Without a projection, an optional second output is the mean pixel of each image of the first.
class SeparableConv final : public WideningOp {
 public:
  enum Stage : uint8_t { kExpand, kDepthwise, kProject, kStages };
  using Stages = std::array<std::optional<PackedConv>, kStages>;

  static constexpr int kResidual = 1;
  static constexpr int weights_input(int stage) { return 2 + 2 * stage; }
  static constexpr int bias_input(int stage) { return weights_input(stage) + 1; }

  static bool can_surround(const PackedConv& conv) {
    return conv.filter.is_depthwise() && conv.geometry.rank() == 2 && conv.geometry.format == DataFormat::nhwc;
  }
  /// The inputs of a node that replaces these, each of which is a PackedConv or null.
  static std::vector<ValueId> inputs_for(const std::array<const Node*, kStages>& nodes);

  explicit SeparableConv(Stages stages) : stages_(std::move(stages)) {}

  std::string_view name() const override { return "SeparableConv"; }
  std::string details() const override;
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override;

  bool can_average() const { return !stages_[kProject] && stages_[kDepthwise]->filter.is_depthwise(); }

 private:
  void compute(Context& c) const override;

  const Geometry* stem() const {
    return stages_[kExpand] && stages_[kExpand]->filter.reads_planes ? &stages_[kExpand]->geometry : nullptr;
  }
  Stage first() const { return stages_[kExpand] ? kExpand : kDepthwise; }
  Stage last() const { return stages_[kProject] ? kProject : kDepthwise; }

  Stages stages_;
};

}  // namespace tinfer
