// Adapts tensors to xtensor and back, with no copy. Only a program that includes this header needs xtensor.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>
#include <vector>
#if __has_include(<xtensor/containers/xadapt.hpp>)
#include <xtensor/containers/xadapt.hpp>
#else
#include <xtensor/xadapt.hpp>
#endif

#include "tinfer/error.hpp"
#include "tinfer/tensor.hpp"

namespace tinfer {

/// An xtensor array over the tensor's elements, which it keeps alive if the tensor does. Throws unless `T` is their
/// type; with a const `T` the array is read-only.
template <class T>
auto as_xtensor(Tensor tensor) {
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  T* const data = tensor.data<std::remove_const_t<T>>();
  return xt::adapt_smart_ptr<xt::layout_type::row_major>(data, shape, std::make_shared<Tensor>(std::move(tensor)));
}

/// A tensor over the elements of an xtensor container, adaptor or view. Throws unless they are dense and row-major.
/// A named array must outlive the tensor; a temporary one is moved into it.
template <class Array>
Tensor from_xtensor(Array&& array) {
  using Element = std::remove_const_t<typename std::remove_cvref_t<Array>::value_type>;
  static_assert(dtype_of<Element> != DType::undefined, "tinfer has no dtype for these elements");
  static_assert(requires { array.data(); }, "an expression has no elements in memory; pass xt::eval(expression)");
  if constexpr (!std::is_lvalue_reference_v<Array>) {
    const auto owner = std::make_shared<std::remove_cvref_t<Array>>(std::forward<Array>(array));
    const Tensor view = from_xtensor(*owner);
    return Tensor::view(view.dtype(), view.shape(), view.raw(), owner);
  } else {
    Shape shape;
    for (const auto size : array.shape()) shape.push_back(static_cast<int64_t>(size));
    for (int axis = 0; axis < shape.rank() && shape.product() > 0; ++axis) {
      if (shape[axis] > 1 && static_cast<int64_t>(array.strides()[axis]) != shape.product(axis + 1, shape.rank())) {
        throw Error(ErrorCode::invalid, "the array of shape " + to_string(shape) + " is not dense and row-major");
      }
    }
    return Tensor::view(dtype_of<Element>, shape, array.data() + array.data_offset());
  }
}

}  // namespace tinfer
