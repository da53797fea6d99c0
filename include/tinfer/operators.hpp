#pragma once

#include <string>
#include <vector>

#include "tinfer/dtype.hpp"

namespace tinfer {

struct OperatorInfo {
  std::string domain;
  std::string name;
  std::vector<int> opsets;    ///< Those that defined it anew. Each form holds until the next.
  std::vector<DType> dtypes;  ///< Of its data: the operand that allows the most.
};

/// The operators that an ONNX model may use, by domain and name: the standard's, then ONNX Runtime's.
TINFER_API std::vector<OperatorInfo> supported_operators();

}  // namespace tinfer
