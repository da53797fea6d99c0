// Convolution of 8-bit codes: ConvInteger, QLinearConv, and the operator of which both are cases.
#pragma once

#include <optional>

#include "kernels/integer_convolution.hpp"
#include "ops/quantized/code_operators.hpp"
#include "ops/spatial/conv.hpp"

namespace tinfer {

/// `activation(convolution + bias + residual)` of the numbers that codes stand for, in either data format.
///
/// All inputs but the image and the weights are optional. The weights' scale and zero point may differ by output
/// channel. An int32 bias is added to the sums, and a float32 one to the real numbers. The residual has the output's
/// shape, and is float32 or codes. The result is codes if there is a `kYScale`, and else float32, or the int32 sums.
/// In the general form the images may be float32: each is then quantised over its own range.
class QuantizedConv final : public Op {
 public:
  enum Role : uint8_t {
    kX,
    kXScale,
    kXZero,
    kWeights,
    kWeightScale,
    kWeightZero,
    kYScale,
    kYZero,
    kBias,
    kResidual,
    kResidualScale,
    kResidualZero,
    kAddend,
    kRoles
  };

  /// ONNX's two operators take fewer inputs. Only ConvInteger has them in another order than that of the roles.
  enum class Form : uint8_t { general, conv_integer, qlinear_conv };

  /// A CombineCodes of the result and `kAddend`.
  struct Sum {
    CombineCodes op;
    bool addend_is_first;
    float factor;
    float term;
  };

  QuantizedConv(Form form, Conv conv) : form(form), conv(std::move(conv)), gives_sums(form == Form::conv_integer) {}
  QuantizedConv(Form form, const Attributes& attributes) : QuantizedConv(form, Conv(attributes)) {}

  std::string_view name() const override;
  std::string details() const override;
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override;
  void eval(Context& c) const override;

  /// The number of the input that has this role; past the last input if there is none.
  int input(Role role) const;

  kernels::ByteFilter filter_for(DType dtype, const Shape& weights) const;

  Form form;
  Conv conv;
  bool gives_sums;
  kernels::Activation activation;
  /// If given, the weights come from PackByteFilter with their zero points, and the geometry states the kernel.
  std::optional<kernels::ByteFilter> packed;
  /// These follow in turn on each run of channels-last codes, while it is in the cache. They keep the dtype.
  std::optional<Sum> sum;
  std::optional<kernels::CodeTable> table;

 private:
  void relate_weights(Rules& r) const;
  kernels::IntegerEpilogue epilogue(Context& c, int64_t channels) const;
  void finish_codes(Context& c, int64_t first, int64_t count) const;
};

/// Rearranges the weights of a QuantizedConv. The optional second input has their zero points.
class PackByteFilter final : public Op {
 public:
  explicit PackByteFilter(const kernels::ByteFilter& filter) : filter_(filter) {}

  std::string_view name() const override { return "PackByteFilter"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

 private:
  kernels::ByteFilter filter_;
};

}  // namespace tinfer
