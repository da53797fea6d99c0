#pragma once

#include "graph/caches.hpp"
#include "ops/control/body.hpp"

namespace tinfer {

/// Inputs: the condition, then the captures. Subgraphs: then, else.
class If final : public SubgraphOp, public CacheReader {
 public:
  using SubgraphOp::SubgraphOp;

  std::string_view name() const override { return "If"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

  /// It only hands values to a branch and back.
  bool takes_cache(int /*input*/) const override { return true; }
  void eval_with(Context& c, const Caches& /*caches*/) const override { eval(c); }

  /// The subgraph that this condition selects, if that is known.
  static std::optional<int> branch_for(const Fact& condition);
};

}  // namespace tinfer
