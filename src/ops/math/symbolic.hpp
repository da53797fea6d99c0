// Elementwise arithmetic on symbolic elements, so that the sizes which a model computes are known before it runs.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>

#include "kernels/binary.hpp"
#include "tinfer/op/function_ref.hpp"
#include "tinfer/op/rules.hpp"

namespace tinfer {

/// Gives `y` the shape that the operands broadcast to.
void state_broadcast(Rules& r, Term y, std::initializer_list<Term> operands);

/// Sets each element of `y` to `function` of the operands' elements, where the dtype of `y` holds that exactly.
void map_elements(Rules& r, Term y, std::initializer_list<Term> operands,
                  FunctionRef<Dim(std::span<const Dim>)> function);

/// `value`, or unknown if `dtype` cannot be taken to hold it exactly.
Dim if_representable(Rules& r, DType dtype, const Dim& value);

/// The function of two elements of type `dtype`, with 1 for true and 0 for false; unknown if it has no expression.
Dim apply_symbolically(kernels::BinaryFunction function, DType dtype, const Dim& a, const Dim& b);

}  // namespace tinfer
