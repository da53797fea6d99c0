// Joining tensors along an axis, and its inverse.
#pragma once

#include <optional>

#include "core/error.hpp"
#include "tinfer/op/attributes.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

class Concat final : public Op {
 public:
  explicit Concat(int64_t axis) : axis_(axis) {}
  explicit Concat(const Attributes& attributes) : Concat(attributes.get<int64_t>("axis")) {}

  std::string_view name() const override { return "Concat"; }
  std::string details() const override { return format("axis {}", axis_); }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;
  bool moves(int /*input*/) const override { return true; }

  /// It may be negative.
  int64_t axis() const { return axis_; }

 private:
  int64_t axis_;
};

/// Inputs: data and, optionally, the size of each part. Without those the parts are equal, but for a shorter last one.
class Split final : public Op {
 public:
  explicit Split(int64_t axis) : axis_(axis) {}
  explicit Split(const Attributes& attributes)
      : axis_(attributes.get<int64_t>("axis", 0)), count_(attributes.find<int64_t>("num_outputs")) {}

  std::string_view name() const override { return "Split"; }
  std::string details() const override { return format("axis {}", axis_); }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;
  bool moves(int input) const override { return input == 0; }

  /// It may be negative.
  int64_t axis() const { return axis_; }

 private:
  int64_t axis_;
  std::optional<int64_t> count_;
};

}  // namespace tinfer
