#include "tinfer/tensor.hpp"

#include <cstring>

#include "core/convert.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/memory.hpp"

namespace tinfer {
namespace {

// Empty axes are left out of the overflow check, so that no partial product of the shape overflows either.
int64_t checked_size(DType dtype, const Shape& shape) {
  auto bytes = static_cast<int64_t>(size_of(dtype));
  for (const int64_t dim : shape) {
    require(dim >= 0, "the shape {} has a negative size", shape);
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(dim, 1), &bytes)) {
      fail(ErrorCode::limit, "a tensor of {}{} is too large", dtype, shape);
    }
  }
  const int64_t size = shape.product();
  // Operators still walk along the other axes of an empty tensor, and may make temporaries of their size.
  if (size == 0 && bytes > value_of(&Limits::tensor_bytes)) {
    refuse(&Limits::tensor_bytes, format("the empty {}{} has the extent of {} bytes", dtype, shape, bytes));
  }
  return size;
}

struct CountedStrings {
  explicit CountedStrings(size_t count) : charge(count * sizeof(std::string)), items(count) {}

  MemoryCharge charge;
  std::vector<std::string> items;
};

}  // namespace

Tensor::Tensor(DType dtype, const Shape& shape) : size_(checked_size(dtype, shape)), dtype_(dtype), shape_(shape) {
  if (bytes() > value_of(&Limits::tensor_bytes)) {
    refuse(&Limits::tensor_bytes, format("a tensor of {}{} takes {} bytes", dtype, shape, bytes()));
  }
  if (dtype == DType::string) {
    auto strings = std::make_shared<CountedStrings>(size_);
    data_ = reinterpret_cast<std::byte*>(strings->items.data());
    owner_ = std::move(strings);
  } else {
    auto block = allocate(bytes());
    data_ = block.get();
    owner_ = std::move(block);
  }
}

Tensor Tensor::zeros(DType dtype, const Shape& shape) {
  Tensor tensor(dtype, shape);
  if (dtype != DType::string) std::memset(tensor.raw(), 0, tensor.bytes());
  return tensor;
}

Tensor Tensor::view(DType dtype, const Shape& shape, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.data_ = static_cast<std::byte*>(const_cast<void*>(data));
  tensor.size_ = checked_size(dtype, shape);
  tensor.owner_ = std::move(owner);
  tensor.dtype_ = dtype;
  tensor.shape_ = shape;
  return tensor;
}

Tensor Tensor::cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor result(dtype, shape_);
  convert(dtype_, data_, dtype, result.data_, size_);
  return result;
}

Tensor Tensor::reshaped(const Shape& shape) const {
  Tensor result = view(dtype_, shape, data_, owner_);
  require(result.size_ == size_, "cannot reshape {} to {}", shape_, shape);
  return result;
}

Tensor Tensor::copy() const {
  Tensor result(dtype_, shape_);
  result.assign(*this);
  return result;
}

void Tensor::assign(const Tensor& source) {
  require(source.dtype_ == dtype_ && source.size_ == size_, "cannot fill {} from {}", *this, source);
  if (size_ == 0 || data_ == source.data_) return;
  if (dtype_ == DType::string) {
    std::copy_n(source.data<std::string>(), size_, data<std::string>());
  } else {
    std::memcpy(data_, source.data_, bytes());
  }
}

void Tensor::expect_size(size_t count) const {
  require(static_cast<size_t>(size_) == count, "{} has {} elements, not {}", *this, size_, count);
}

void Tensor::reject_access(DType requested) const { fail("expected {}, got {}", requested, *this); }

std::string to_string(const Tensor& tensor) { return format("{}{}", tensor.dtype(), tensor.shape()); }

}  // namespace tinfer
