#include "loaders/onnx/operators.hpp"

#include <algorithm>

#include "loaders/onnx/microsoft.hpp"
#include "loaders/onnx/translation.hpp"
#include "tinfer/op/dtypes.hpp"
#include "tinfer/operators.hpp"

namespace tinfer {
namespace {

struct OnnxSchema {
  const char* domain;
  const char* name;
  uint64_t opsets;  // Bit n stands for the number n.
  uint64_t dtypes;
  int most_outputs;
};

constexpr OnnxSchema kOnnxSchemas[] = {
#include "loaders/onnx/operator_schemas.inc"
};

}  // namespace

int most_outputs(std::string_view op) {
  const auto* schema = std::ranges::find(kOnnxSchemas, op, &OnnxSchema::name);
  return schema == std::end(kOnnxSchemas) ? 1 : schema->most_outputs;
}

std::vector<OperatorInfo> supported_operators() {
  std::vector<OperatorInfo> operators;
  for (const OnnxSchema& schema : kOnnxSchemas) {
    if (!can_translate(schema.name)) continue;
    OperatorInfo info{.domain = schema.domain, .name = schema.name};
    for (int bit = 1; bit < 64; ++bit) {
      if (((schema.opsets >> bit) & 1) != 0) info.opsets.push_back(bit);
      if (((schema.dtypes >> bit) & 1) != 0 && bit <= static_cast<int>(kLastDType))
        info.dtypes.push_back(static_cast<DType>(bit));
    }
    operators.push_back(std::move(info));
  }
  for (const MicrosoftOperator& op : microsoft_operators()) {
    OperatorInfo info{.domain = std::string(kMicrosoftDomain), .name = std::string(op.name), .opsets = {1}};
    for (int number = 1; number <= static_cast<int>(kLastDType); ++number) {
      if (op.dtypes.contains(static_cast<DType>(number))) info.dtypes.push_back(static_cast<DType>(number));
    }
    operators.push_back(std::move(info));
  }
  return operators;
}

}  // namespace tinfer
