// From one ONNX node, of any opset, to tinfer's operators, which have only the latest meaning of each.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "loaders/foreign_node.hpp"

namespace tinfer {

/// Outside ONNX's own domains, `op` has the domain in front: "com.microsoft.Gelu". The last inputs are what its
/// subgraphs capture; the attribute "captures" says how many.
struct OnnxNode : ForeignNode {
  int64_t opset = 0;  ///< Of its domain.
  std::vector<Subgraph> subgraphs;
};

/// The attributes that hold the node's subgraphs, in their order. Throws unless it `has` each that it must.
std::vector<std::string_view> expect_subgraphs(OnnxNode& node, FunctionRef<bool(std::string_view)> has);

/// Appends the values that the node's subgraphs capture to its inputs.
void add_captures(OnnxNode& node, const ValueIds& captures);

bool can_translate(std::string_view op);

/// Adds what computes the node, and returns its outputs.
ValueIds translate(Builder& b, OnnxNode& node);

/// Adds the registry's operator of the same name, with the node's inputs and attributes.
ValueIds add_as_it_is(Builder& b, const OnnxNode& node);

/// An attribute as a scalar, a list of rank 1, or the tensor that it is.
Tensor tensor_of(const Attribute& attribute);

/// Builds a node from other operators.
using Expansion = ValueIds (*)(Builder& b, OnnxNode& node);

/// For an operator that the registry has in no such form; else null. See expansions.cpp.
Expansion find_expansion(std::string_view op);

/// The part of those that is in the domain ai.onnx.ml. See ml_expansions.cpp.
std::span<const std::pair<std::string_view, Expansion>> ml_expansions();

/// For an old opset of an operator that its latest form cannot state alone; else null. See legacy_expansions.cpp.
Expansion find_legacy_expansion(std::string_view op, int64_t opset);

/// Restates the node's inputs and attributes as the latest opset has them. See upgrades.cpp.
void upgrade(Builder& b, OnnxNode& node);

}  // namespace tinfer
