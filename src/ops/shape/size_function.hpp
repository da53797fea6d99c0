#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tinfer/op/op.hpp"

namespace tinfer {

/// Computes lists of int64 from the elements of small integer tensors, such as one operator's bounds from another's.
/// The one function serves both analysis, where the elements may be expressions or unknown, and a run.
class SizeFunction final : public Op {
 public:
  using Lists = std::vector<Dims>;
  /// Returns no lists if even their lengths depend on elements that are not integers yet.
  using Function = std::function<Lists(const Lists& inputs)>;

  SizeFunction(std::string details, Function function) : details_(std::move(details)), function_(std::move(function)) {}

  std::string_view name() const override { return "SizeFunction"; }
  std::string details() const override { return details_; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

 private:
  std::string details_;
  Function function_;
};

}  // namespace tinfer
