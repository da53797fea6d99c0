// Joining tensors along an axis, and its inverse.
#pragma once

#include <optional>

#include "core/error.hpp"
#include "graph/caches.hpp"
#include "tinfer/op/attributes.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

class Concat final : public Op, public CacheReader {
 public:
  explicit Concat(int64_t axis) : axis_(axis) {}
  explicit Concat(const Attributes& attributes) : Concat(attributes.get<int64_t>("axis")) {}

  std::string_view name() const override { return "Concat"; }
  std::string details() const override { return format("axis {}", axis_); }
  void rules(Rules& r) const override;
  void eval(Context& c) const override { eval_with(c, Caches::none()); }
  bool moves(int /*input*/) const override { return true; }

  bool takes_cache(int /*input*/) const override { return true; }
  std::vector<Extension> extensions() const override { return {{.input = 0, .output = 0, .axis = axis_}}; }
  void eval_with(Context& c, const Caches& caches) const override;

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
