#pragma once

#include "ops/data_format.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// Reduces all the spatial axes, and keeps them with size 1.
class GlobalPool final : public WideningOp {
 public:
  enum class Kind : uint8_t { average, max, min, lp };

  struct Settings {
    Kind kind = Kind::average;
    DataFormat format = DataFormat::nchw;
    int64_t p = 2;  ///< The order of the norm, for `lp`.
  };

  explicit GlobalPool(const Settings& settings) : settings_(settings) {}
  GlobalPool(Kind kind, const Attributes& attributes);

  const Settings& settings() const { return settings_; }

  std::string_view name() const override;
  void rules(Rules& r) const override;

 private:
  void compute(Context& c) const override;

  Settings settings_;
};

}  // namespace tinfer
