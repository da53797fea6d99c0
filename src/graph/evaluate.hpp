// Evaluation with no plan: the rules run on the real inputs.
#pragma once

#include <span>
#include <vector>

#include "tinfer/op/op.hpp"

namespace tinfer {

/// Evaluates `op` on some of `values` into others. `names`, if given, names each value for error messages.
/// An output that already holds a tensor is filled; the others are made.
void evaluate_in_place(const Op& op, Environment& environment, std::span<Value> values, std::span<const ValueId> inputs,
                       std::span<const ValueId> outputs, std::span<const std::string> names = {});

/// The outputs of `op`, for tests and for operators made of others. An input that is none is absent.
std::vector<Value> evaluate(const Op& op, std::vector<Value> inputs, int output_count, ThreadPool& pool);

/// The first output of `op`.
Tensor evaluate(const Op& op, std::vector<Value> inputs, ThreadPool& pool);
Tensor evaluate(const Op& op, std::vector<Value> inputs);

}  // namespace tinfer
