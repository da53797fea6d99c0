#pragma once

#include <optional>
#include <vector>

#include "ops/spatial/conv.hpp"

namespace tinfer {

/// A Concat of channels, into whose result the convolutions before it write directly.
/// Each part has the four inputs of a PackedConv. One that is only copied has just the image.
class JoinedConv final : public WideningOp {
 public:
  static constexpr int kInputsPerPart = PackedConv::kResidual + 1;

  struct Part {
    int64_t first;
    int64_t channels;
    std::optional<PackedConv> conv;
    /// The first channel of an earlier part, if the convolution reads that in place of an input.
    std::optional<int64_t> source;
  };

  explicit JoinedConv(std::vector<Part> parts) : parts_(std::move(parts)) {}

  std::string_view name() const override { return "JoinedConv"; }
  std::string details() const override;
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override;

 private:
  void compute(Context& c) const override;

  std::vector<Part> parts_;
};

}  // namespace tinfer
