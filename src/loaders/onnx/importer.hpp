// From a parsed ONNX model to a graph.
#pragma once

#include <string_view>

#include "loaders/load.hpp"
#include "loaders/onnx/tensors.hpp"
#include "tinfer/op/attributes.hpp"

namespace tinfer {

/// The default domain has two names.
constexpr std::string_view canonical_domain(std::string_view domain) { return domain.empty() ? "ai.onnx" : domain; }

/// Fills in all but the metadata. The result does not refer to `model`.
LoadedModel import_onnx(const onnx::ModelProto& model, TensorReader& tensors, const OperatorSet& operators);

}  // namespace tinfer
