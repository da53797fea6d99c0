#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "tinfer/dtype.hpp"
#include "tinfer/shape.hpp"

namespace tinfer {

/// A dense row-major array. A copy of a Tensor shares its elements; `copy()` duplicates them.
class TINFER_API Tensor {
 public:
  /// No tensor: its dtype is `undefined`.
  Tensor() = default;

  /// A tensor with room for its elements, which are not initialised (strings start empty).
  Tensor(DType dtype, const Shape& shape);

  static Tensor zeros(DType dtype, const Shape& shape);

  /// A tensor over existing memory, with no copy. The memory must outlive it unless `owner` keeps it alive.
  static Tensor view(DType dtype, const Shape& shape, const void* data, std::shared_ptr<const void> owner = {});

  /// A tensor with a copy of `values`, which must fill `shape`.
  template <class T>
  static Tensor of(const Shape& shape, const std::vector<T>& values) {
    Tensor tensor(dtype_of<T>, shape);
    tensor.expect_size(values.size());
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }

  /// A tensor of rank 1 with a copy of `values`.
  template <class T>
  static Tensor of(const std::vector<T>& values) {
    return of<T>({static_cast<int64_t>(values.size())}, values);
  }

  /// A tensor of rank 0.
  template <class T>
  static Tensor scalar(const T& value) {
    return of<T>({}, {value});
  }

  bool defined() const { return dtype_ != DType::undefined; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return shape_.rank(); }
  /// The number of elements.
  int64_t size() const { return size_; }
  size_t bytes() const { return static_cast<size_t>(size_) * size_of(dtype_); }

  /// The elements as untyped memory.
  const std::byte* raw() const { return data_; }
  std::byte* raw() { return data_; }

  /// The elements as `T`. Throws unless `T` is the tensor's element type.
  template <class T>
  const T* data() const {
    if (dtype_ != dtype_of<T>) reject_access(dtype_of<T>);
    return reinterpret_cast<const T*>(data_);
  }
  template <class T>
  T* data() {
    if (dtype_ != dtype_of<T>) reject_access(dtype_of<T>);
    return reinterpret_cast<T*>(data_);
  }
  template <class T>
  std::span<const T> values() const {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<T> values() {
    return {data<T>(), static_cast<size_t>(size_)};
  }

  /// The elements, converted to `T`.
  template <class T>
  std::vector<T> to_vector() const {
    const Tensor converted = cast(dtype_of<T>);
    return std::vector<T>(converted.data<T>(), converted.data<T>() + size_);
  }

  /// The only element, converted to `T`. Throws unless there is exactly one.
  template <class T>
  T item() const {
    expect_size(1);
    return dtype_ == dtype_of<T> ? *data<T>() : *cast(dtype_of<T>).template data<T>();
  }

  /// The elements converted as by ONNX's Cast; this tensor itself if it already has that type.
  Tensor cast(DType dtype) const;

  /// The same elements under another shape of the same size.
  Tensor reshaped(const Shape& shape) const;

  /// A tensor with its own copy of the elements.
  Tensor copy() const;

  /// A tensor that keeps its elements alive: this one if it does, else a copy.
  Tensor retained() const { return owner_ || !defined() ? *this : copy(); }

  /// Whether nothing else can reach the elements: they are neither borrowed nor shared.
  bool is_sole_owner() const { return owner_.use_count() == 1; }

  /// Overwrites the elements with those of `source`, which has the same dtype and size.
  void assign(const Tensor& source);

 private:
  void expect_size(size_t count) const;
  [[noreturn]] void reject_access(DType requested) const;

  std::byte* data_ = nullptr;
  int64_t size_ = 0;
  std::shared_ptr<const void> owner_;
  DType dtype_ = DType::undefined;
  Shape shape_;
};

/// The type and shape, as "float32[1,3,224,224]".
TINFER_API std::string to_string(const Tensor& tensor);

}  // namespace tinfer
