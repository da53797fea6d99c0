#include "loaders/onnx/microsoft.hpp"

#include <algorithm>
#include <vector>

#include "core/error.hpp"

namespace tinfer {
namespace {

constexpr MicrosoftOperators (*kMicrosoftFamilies[])() = {
    microsoft_attention_operators,        //
    microsoft_block_operators,            //
    microsoft_integer_product_operators,  //
    microsoft_layer_operators,            //
    microsoft_qlinear_operators,          //
};

}  // namespace

MicrosoftOperators microsoft_operators() {
  static const std::vector<MicrosoftOperator> operators = [] {
    std::vector<MicrosoftOperator> all;
    for (const auto family : kMicrosoftFamilies) std::ranges::copy(family(), std::back_inserter(all));
    std::ranges::sort(all, {}, &MicrosoftOperator::name);
    return all;
  }();
  return operators;
}

Expansion find_microsoft_expansion(std::string_view op) {
  // ONNX Runtime writes this one in the default domain.
  if (op == "SimplifiedLayerNormalization") return find_microsoft_expansion(format("{}.{}", kMicrosoftDomain, op));
  const size_t dot = op.rfind('.');
  if (dot == std::string_view::npos || op.substr(0, dot) != kMicrosoftDomain) return nullptr;
  const MicrosoftOperators operators = microsoft_operators();
  const auto found = std::ranges::find(operators, op.substr(dot + 1), &MicrosoftOperator::name);
  return found == operators.end() ? nullptr : found->expansion;
}

void refuse_input(const OnnxNode& node, size_t index, std::string_view name) {
  if (node.has_input(index)) fail(ErrorCode::unsupported, "the input '{}' is not supported", name);
}

void refuse_attribute(const OnnxNode& node, std::string_view name, int64_t supported) {
  const auto value = node.attributes.get<int64_t>(name, supported);
  if (value == supported) return;
  fail(ErrorCode::unsupported, "the attribute '{}' is {}, and only {} is supported", name, value, supported);
}

ValueId plus_input(Builder& b, ValueId x, const OnnxNode& node, size_t index) {
  return node.has_input(index) ? b("Add", {x, node.input(index)}) : x;
}

ValueId size_of_axis(Builder& b, ValueId x, int64_t axis) { return b("Gather", {b("Shape", {x}), b.ints({axis})}); }

}  // namespace tinfer
