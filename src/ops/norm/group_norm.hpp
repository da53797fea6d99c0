#pragma once

#include <optional>

#include "ops/data_format.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// Normalises each group of channels of each sample, then scales and shifts each channel.
/// Instance normalisation has a group for every channel.
class GroupNorm final : public WideningOp {
 public:
  struct Settings {
    std::optional<int64_t> groups;  ///< None for instance normalisation.
    float epsilon = 1e-5F;
    DataFormat format = DataFormat::nchw;
  };

  explicit GroupNorm(const Settings& settings) : settings_(settings) {}

  const Settings& settings() const { return settings_; }

  std::string_view name() const override { return settings_.groups ? "GroupNormalization" : "InstanceNormalization"; }
  void rules(Rules& r) const override;

 private:
  void compute(Context& c) const override;

  Settings settings_;
};

}  // namespace tinfer
