#pragma once

#include "tinfer/op/attributes.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// Softmax, LogSoftmax and Hardmax, along one axis.
class Softmax final : public Op {
 public:
  enum class Kind : uint8_t { plain, logarithm, hard };

  Softmax(Kind kind, const Attributes& attributes) : kind_(kind), axis_(attributes.get<int64_t>("axis", -1)) {}

  Kind kind() const { return kind_; }
  /// Negative if counted from the end.
  int64_t axis() const { return axis_; }

  std::string_view name() const override;
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

 private:
  void compute(Context& c) const;

  Kind kind_;
  int64_t axis_;
};

}  // namespace tinfer
