#pragma once

#include <variant>
#include <vector>

#include "kernels/binary.hpp"
#include "kernels/unary.hpp"
#include "ops/quantized/linear_quantization.hpp"

namespace tinfer {

/// Several float32 elementwise operators whose results all have one shape. They run on their usual kernels, but a block
/// at a time, so that the values between them stay in the L1 cache.
class ElementwiseChain final : public Op {
 public:
  static constexpr int64_t kBlockSize = 2048;

  /// The only steps that write and read codes.
  struct Quantize : CodeScale {};
  struct Dequantize : CodeScale {};

  using Function =
      std::variant<kernels::UnaryFunction, kernels::Activation, kernels::BinaryFunction, Quantize, Dequantize>;

  struct Operand {
    bool is_input;
    int index;  ///< Of an input of the node, or else of an earlier step.
  };

  struct Step {
    std::string name;
    Function function;
    std::vector<Operand> operands;
  };

  /// The last step gives the output.
  explicit ElementwiseChain(std::vector<Step> steps);

  std::string_view name() const override { return "ElementwiseChain"; }
  std::string details() const override;
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

 private:
  struct Operands;

  void eval_block(const Operands* operands, float* buffers, int64_t begin, int64_t end, Tensor& y) const;

  std::vector<Step> steps_;
  std::vector<int> buffer_of_;  // Where each step but the last leaves its block.
  int buffer_count_ = 0;
  int64_t cost_ = 1;
};

}  // namespace tinfer
