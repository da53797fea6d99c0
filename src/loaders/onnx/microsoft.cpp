#include "loaders/onnx/microsoft.hpp"

#include <algorithm>
#include <vector>

namespace tinfer {
namespace {

constexpr MicrosoftOperators (*kMicrosoftFamilies[])() = {
    microsoft_layer_operators,  //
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
  const size_t dot = op.rfind('.');
  if (dot == std::string_view::npos || op.substr(0, dot) != kMicrosoftDomain) return nullptr;
  const MicrosoftOperators operators = microsoft_operators();
  const auto found = std::ranges::find(operators, op.substr(dot + 1), &MicrosoftOperator::name);
  return found == operators.end() ? nullptr : found->expansion;
}

}  // namespace tinfer
