#pragma once

#include "tinfer/op/op.hpp"

namespace tinfer {

/// Turns a mask of ONNX Runtime's attention operators into float32 that is added to the scores: `filter` for a hidden
/// key, and 0 for the others. The queries, the keys and the optional past keys are inputs only for their sizes.
///
/// | mask | holds |
/// | [batch] or [3 * batch + 2] | the number of keys, first |
/// | [2 * batch] | where the keys end, and then where they start |
/// | [batch, key] or [batch, query, key] | 0 for a hidden key |
/// | [batch, 1, position, position] | the same for the longest sequence |
class PaddingMask final : public Op {
 public:
  explicit PaddingMask(float filter) : filter_(filter) {}

  std::string_view name() const override { return "PaddingMask"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

 private:
  float filter_;
};

}  // namespace tinfer
