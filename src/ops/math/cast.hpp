#pragma once

#include <optional>

#include "core/convert.hpp"
#include "tinfer/op/attributes.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// Converts to the dtype in the attribute "to" or, as CastLike, to that of a second input.
class Cast final : public Op {
 public:
  Cast(bool like, const Attributes& attributes);

  std::string_view name() const override { return to_ ? "Cast" : "CastLike"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

 private:
  std::optional<DType> to_;
  ConvertOptions options_;
};

}  // namespace tinfer
