// From one builtin operator of TFLite to tinfer's.
#pragma once

#include <optional>

#include "loaders/tflite/scope.hpp"

namespace tinfer {

/// Adds what computes the node, and returns its outputs as their tensors store them; none if it is not supported.
std::optional<ValueIds> translate_builtin(tflite::Builtin builtin, const TfLiteNode& node);

ValueIds translate_flex(const TfLiteNode& node);

/// Builds an operator that TensorFlow lacks, from real numbers to real numbers, without its fused activation.
using TfLiteLayer = ValueId (*)(const TfLiteNode& node);

/// Null if there is none. See layers.cpp.
TfLiteLayer find_tflite_layer(tflite::Builtin builtin);

/// Throws unless it is SAME or VALID.
bool is_same_padding(tflite::Padding padding);

ValueId add_fused_activation(Builder& b, ValueId x, tflite::Activation activation);

}  // namespace tinfer
