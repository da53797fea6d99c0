// Codes of 2, 4 or 8 bits that are packed into bytes along the last axis, from the lowest bits up.
#pragma once

#include "ops/registry.hpp"

namespace tinfer {

/// Packs integers of at most 8 bits. Signed ones are raised by half their range, so that no code is negative.
class PackCodes final : public Op {
 public:
  std::string_view name() const override { return "PackCodes"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;
};

/// Gives each code in a tensor of uint8 an element of its own. Any other type has that already, and is copied. An
/// optional second input has the result's shape, for rows that do not fill their last byte.
class UnpackCodes final : public Op {
 public:
  /// `centred` codes are lowered by half their range, into int8.
  UnpackCodes(int64_t bits, bool centred);

  std::string_view name() const override { return "UnpackCodes"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

 private:
  int bits_;
  bool centred_;
};

/// The weights of a MatMulNBits as a matrix of columns by depth. Zero points are packed codes or floats, and are half
/// the range if absent. The optional groups say which block's parameters each step of the depth has.
class DequantizeNBits final : public WideningOp {
 public:
  enum Input : uint8_t { kCodes, kScales, kZeros, kGroups };

  struct Settings {
    int64_t depth;
    int64_t columns;
    int bits;
    int64_t block;
    bool may_round;  ///< Whether the other operand of the product may be rounded to 8 bits.
  };

  explicit DequantizeNBits(const Attributes& attributes);

  const Settings& settings() const { return settings_; }

  std::string_view name() const override { return "DequantizeNBits"; }
  void rules(Rules& r) const override;

 private:
  void compute(Context& c) const override;

  Settings settings_;
};

}  // namespace tinfer
