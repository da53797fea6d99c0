#pragma once

#include "ops/control/body.hpp"

namespace tinfer {

/// Inputs: the condition, then the captures. Subgraphs: then, else.
class If final : public SubgraphOp {
 public:
  using SubgraphOp::SubgraphOp;

  std::string_view name() const override { return "If"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

  /// The subgraph that this condition selects, if that is known.
  static std::optional<int> branch_for(const Fact& condition);
};

}  // namespace tinfer
