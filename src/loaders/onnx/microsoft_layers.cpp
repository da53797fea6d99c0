// The activations, normalisations and products that ONNX Runtime's optimisers fuse, taken apart for tinfer's own.

#include "loaders/onnx/microsoft.hpp"

namespace tinfer {
namespace {

ValueIds expand_microsoft_gelu(Builder& b, OnnxNode& node) { return {b("Gelu", node.inputs)}; }

constexpr MicrosoftOperator kLayerOperators[] = {
    {"Gelu", expand_microsoft_gelu},
    {"Tokenizer", nullptr, {DType::string}},
};

}  // namespace

MicrosoftOperators microsoft_layer_operators() { return kLayerOperators; }

}  // namespace tinfer
