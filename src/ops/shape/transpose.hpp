#pragma once

#include <optional>

#include "tinfer/op/attributes.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// Axis `i` of the output is axis `perm[i]` of the input. With no permutation, the axes are reversed.
class Transpose final : public Op {
 public:
  explicit Transpose(std::optional<Ints> perm);
  explicit Transpose(const Attributes& attributes) : Transpose(attributes.find<Ints>("perm")) {}

  std::string_view name() const override { return "Transpose"; }
  std::string details() const override { return perm_ ? to_string(*perm_) : "reversed"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;
  bool moves(int /*input*/) const override { return true; }

  /// The permutation for an input of this rank, with no negative axes.
  Ints perm(int rank) const;

 private:
  int64_t source_axis(int axis, int rank) const { return perm_ ? (*perm_)[axis] : rank - 1 - axis; }

  std::optional<Ints> perm_;
};

}  // namespace tinfer
