// TensorFlow's arithmetic.

#include "loaders/tensorflow/translation.hpp"

namespace tinfer {
namespace {

constexpr TensorFlowRow kMathRows[] = {
    {"AddV2", [](Builder& b, TensorFlowNode& node) { return ValueIds{b("Add", node.inputs)}; }},
};

}  // namespace

TensorFlowTable tensorflow_math_table() { return kMathRows; }

}  // namespace tinfer
