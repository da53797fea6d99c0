// Changes to an ONNX model that leave it a well-formed message, so that they reach the code behind the parser.
#pragma once

#include "tinfer_onnx.pb.h"

namespace tinfer::fuzz {

/// Sets a few of its numbers, types, shapes, operators or edges to values at which mistakes are likely.
void mutate(onnx::ModelProto& model, unsigned seed);

/// Adds the graph of `other` to the model, with its first input fed by the model's first output.
void append(onnx::ModelProto& model, onnx::ModelProto other, unsigned seed);

}  // namespace tinfer::fuzz
