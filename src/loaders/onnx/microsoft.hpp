// The operators of ONNX Runtime's domain com.microsoft. Each family has a file microsoft_*.cpp that ends in its table.
#pragma once

#include <span>
#include <string_view>

#include "loaders/onnx/translation.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer {

inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";
inline constexpr DTypeSet kMicrosoftFloats = kHalfFloats | DTypeSet{DType::float32};

struct MicrosoftOperator {
  std::string_view name;               ///< Without the domain.
  Expansion expansion;                 ///< Null for an operator that the registry has as "com.microsoft.Name".
  DTypeSet dtypes = kMicrosoftFloats;  ///< Of its data, for `supported_operators`.
};

using MicrosoftOperators = std::span<const MicrosoftOperator>;

/// Those of all families, sorted by name.
MicrosoftOperators microsoft_operators();

/// For an `op` with the domain in front; null if there is none.
Expansion find_microsoft_expansion(std::string_view op);

// What the families share.

/// Throws if the node has that input.
void refuse_input(const OnnxNode& node, size_t index, std::string_view name);
/// Throws if the node gives an integer attribute another value.
void refuse_attribute(const OnnxNode& node, std::string_view name, int64_t supported);
/// `x`, plus an optional input of the node.
ValueId plus_input(Builder& b, ValueId x, const OnnxNode& node, size_t index);
/// As a list of one size.
ValueId size_of_axis(Builder& b, ValueId x, int64_t axis);

struct CodedOperand {
  ValueId codes;
  ValueId scale;
  ValueId zero;  ///< Optional.
};

/// The matrix product of what they stand for, as dynamic quantisation writes it.
ValueId multiply_codes(Builder& b, const CodedOperand& x, const CodedOperand& weights);

// The families.

MicrosoftOperators microsoft_attention_operators();
MicrosoftOperators microsoft_block_operators();
MicrosoftOperators microsoft_integer_product_operators();
MicrosoftOperators microsoft_layer_operators();
MicrosoftOperators microsoft_qlinear_operators();

}  // namespace tinfer
