// Questions about QuantizeLinear and DequantizeLinear, for rewrites that keep values in integers.
#pragma once

#include <optional>

#include "kernels/quantize.hpp"
#include "ops/quantized/linear_quantization.hpp"
#include "optimizer/patch.hpp"

namespace tinfer {

/// A layer with fewer inputs or outputs than this gains too little from quantising its operand in each run.
inline constexpr int64_t kLeastRoundedWidth = 64;

/// Deeper sums could wrap in 32-bit integers, where a product of floats does not.
inline constexpr int64_t kMaxExactDepth = 1 << 15;

/// A QuantizeLinear or DequantizeLinear between float32 and any codes, whose parameters are fixed and not in blocks.
struct QuantizedValue {
  ValueId real;
  ValueId codes;
  ValueId scale;
  ValueId zero;                      ///< kNoValue if it is absent.
  std::optional<int> axis;           ///< Not negative. None if there is one scale.
  std::optional<CodeScale> uniform;  ///< The parameters as numbers, if they are of that kind.
};

/// The DequantizeLinear that gives `real`.
std::optional<QuantizedValue> match_dequantized(const Graph& graph, ValueId real);

/// The QuantizeLinear that gives `codes`.
std::optional<QuantizedValue> match_quantized(const Graph& graph, ValueId codes);

/// The QuantizeLinear that is the only use of `real`.
std::optional<QuantizedValue> match_sole_quantizer(const Graph& graph, ValueId real);

/// What quantising with `scale` and dequantising again does.
kernels::Grid grid_of(const CodeScale& scale);

struct RoundedValue {
  ValueId source;
  CodeScale scale;
};

/// What `real` is, if it has been quantised and dequantised again with one scale and zero point.
std::optional<RoundedValue> match_rounded(const Graph& graph, ValueId real);

/// The zero point as a scalar of the codes' dtype.
ValueId add_zero_point(Patch& patch, const CodeScale& scale);
ValueId add_quantize(Patch& patch, ValueId real, const CodeScale& scale);
ValueId add_dequantize(Patch& patch, ValueId codes, const CodeScale& scale);

}  // namespace tinfer
