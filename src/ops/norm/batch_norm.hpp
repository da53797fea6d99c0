#pragma once

#include "kernels/activation.hpp"
#include "ops/data_format.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// `(x - mean) / sqrt(variance + epsilon) * scale + bias`, from the inputs x, scale, bias, mean and variance.
/// In training it uses the batch's own statistics, and its further outputs are the running mean and variance, then
/// the batch's. An input of rank 1 is one channel.
class BatchNorm final : public WideningOp {
 public:
  /// In ONNX the momentum is the share of the old running statistics. In PyTorch it is the batch's share, and the
  /// running variance is the unbiased one, which takes at least two values.
  enum class Convention : uint8_t { onnx, pytorch };

  struct Settings {
    float epsilon = 1e-5F;
    float momentum = 0.9F;
    bool training = false;
    Convention convention = Convention::onnx;
    /// If not, the parameters may instead have an element for each element of a sample.
    bool spatial = true;
    DataFormat format = DataFormat::nchw;
    kernels::Activation activation;  ///< Applied to the result, unless that is float64.
  };

  explicit BatchNorm(const Settings& settings) : settings_(settings) {}
  explicit BatchNorm(const Attributes& attributes);

  const Settings& settings() const { return settings_; }

  std::string_view name() const override { return "BatchNormalization"; }
  std::string details() const override;
  void rules(Rules& r) const override;

 private:
  void compute(Context& c) const override;

  Settings settings_;
};

}  // namespace tinfer
