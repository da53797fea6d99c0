#include "loaders/tflite/scope.hpp"

#include <algorithm>

#include "loaders/elements.hpp"

namespace tinfer {

ValueId TfLiteScope::stored(Builder& b, int64_t index) {
  if (is_defined(index)) return values_[index];
  const tflite::Tensor& source = tensor(index);
  if (OpPtr constant = file_.constant(source)) return values_[index] = b(std::move(constant));
  // The state of a recurrent layer starts as zeros, and a constant with no elements has no buffer.
  const Shape shape = shape_of_tensor(source);
  const DType dtype = dtype_of_tensor(source);
  require(source.is_variable() || checked_count(dtype, shape) == 0, "the tensor '{}' is read before it is computed",
          text_of(source.name()));
  const ValueId zero = b.constant(Tensor::zeros(is_quantized(source) ? DType::float32 : dtype, {}));
  return values_[index] = to_stored(b, index, b("Expand", {zero, b.ints({shape.begin(), shape.end()})}));
}

ValueId TfLiteScope::real(Builder& b, int64_t index, const Ints& perm, bool may_round_operand) {
  const ValueId x = perm.empty() ? stored(b, index) : b("Transpose", {stored(b, index)}, {{"perm", perm}});
  if (!is_quantized(tensor(index))) return x;
  return convert(b, "DequantizeLinear", x, tensor(index), perm, {{"may_round_operand", int64_t{may_round_operand}}});
}

ValueId TfLiteScope::to_stored(Builder& b, int64_t index, ValueId real) {
  return is_quantized(tensor(index)) ? convert(b, "QuantizeLinear", real, tensor(index), {}) : real;
}

ValueId TfLiteScope::convert(Builder& b, std::string_view op, ValueId x, const tflite::Tensor& tensor, const Ints& perm,
                             Attributes attributes) {
  const Tensor steps = scales_of_tensor(tensor);
  file_.charge(4 * steps.bytes());
  const ValueId scales = b.constant(steps);
  const DType dtype = dtype_of_tensor(tensor);

  // The sums of a model with 16-bit activations, and so its biases, are wider than any code.
  if (dtype == DType::int64 && op == "DequantizeLinear") return b("Mul", {b("CastLike", {x, scales}), scales});
  // Some converters give a bias the axis of its weights.
  const int64_t axis = or_empty(tensor.shape()).size() == 1 ? 0 : tensor.quantization()->axis();
  attributes.set("axis", perm.empty() ? axis : std::ranges::find(perm, axis) - perm.begin());
  const Tensor stated = zero_points_of_tensor(tensor);
  const Tensor zeros = stated.cast(dtype);
  const Tensor widened = zeros.cast(DType::int64);
  require(std::ranges::equal(stated.values<int64_t>(), widened.values<int64_t>()),
          "a zero point of the tensor '{}' is out of the range of {}", text_of(tensor.name()), dtype);
  return b(op, {x, scales, b.constant(zeros)}, attributes);
}

}  // namespace tinfer
