// What the optimizer needs of the Attention operator.
#pragma once

#include "tinfer/op/op.hpp"

namespace tinfer {

/// The same attention with the operands of its products rounded to bfloat16, or null for any other operator.
OpPtr attention_op_in_bf16(const Op& op);

}  // namespace tinfer
