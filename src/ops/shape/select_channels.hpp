#pragma once

#include <vector>

#include "kernels/select_channels.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// Each element along the last axis of the output comes from a stated place along the last axis of one of the inputs.
/// It stands for any chain of concatenations, shuffles and slices of channels.
class SelectChannels final : public WideningOp {
 public:
  using Sources = std::vector<kernels::ChannelSource>;

  explicit SelectChannels(Sources sources) : sources_(std::move(sources)) {}

  std::string_view name() const override { return "SelectChannels"; }
  void rules(Rules& r) const override;

  const Sources& sources() const { return sources_; }

 private:
  void compute(Context& c) const override;

  Sources sources_;
};

}  // namespace tinfer
