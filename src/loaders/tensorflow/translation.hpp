// From one TensorFlow operator to tinfer's. A TensorFlow Lite operator is first restated as TensorFlow's.
#pragma once

#include <span>
#include <string_view>
#include <utility>

#include "loaders/foreign_node.hpp"

namespace tinfer {

/// The operator, the order of its inputs and the names of its attributes are TensorFlow's. An attribute that is a type
/// holds the number of a DType, a bool is an integer, and one that has its default value may be absent. Those that
/// nothing reads are ignored: most only repeat the dtypes of the inputs.
using TensorFlowNode = ForeignNode;

/// Adds what computes the node, and returns its outputs. They may be more than `output_count`, which only an operator
/// with no fixed number of outputs needs. An unknown operator becomes an unsupported node with that many.
ValueIds translate_tensorflow(Builder& b, TensorFlowNode& node);

/// Builds a node from tinfer's operators.
using TensorFlowExpansion = ValueIds (*)(Builder& b, TensorFlowNode& node);
using TensorFlowRow = std::pair<std::string_view, TensorFlowExpansion>;
using TensorFlowTable = std::span<const TensorFlowRow>;

/// Each is in the file of that name, and has a line in translation.cpp.
TensorFlowTable tensorflow_nn_table();
TensorFlowTable tensorflow_math_table();
TensorFlowTable tensorflow_arrays_table();
TensorFlowTable tensorflow_indexing_table();
TensorFlowTable tensorflow_bins_table();
TensorFlowTable tensorflow_diagonals_table();
TensorFlowTable tensorflow_lists_table();

/// TensorFlow's sizes and indices are often int32, and those of tinfer's operators are int64.
ValueId as_int64(Builder& b, ValueId value);
/// A scalar or a list, as a list of int64.
ValueId as_int64_list(Builder& b, ValueId value);
/// `value` in the dtype that the attribute `name` holds.
ValueId cast_to_attribute(Builder& b, const TensorFlowNode& node, ValueId value, std::string_view name, DType fallback);

/// The elements of an input that tinfer's operator has as an attribute. Throws unless it is a constant of integers.
Ints constant_ints(const Builder& b, const TensorFlowNode& node, size_t index);
/// Likewise, for an input of one element.
int64_t constant_int(const Builder& b, const TensorFlowNode& node, size_t index);

}  // namespace tinfer
