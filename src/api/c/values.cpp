#include <algorithm>

#include "api/c/boundary.hpp"
#include "tinfer/arrays.hpp"

namespace tinfer::c {
namespace {

static_assert(TINFER_MAP == static_cast<int>(Value::Kind::map));
static_assert(TINFER_BFLOAT16 == static_cast<int>(DType::bfloat16));

Tensor wrap(tinfer_dtype number, const Shape& shape, const void* data) {
  if (number <= TINFER_UNDEFINED || number > static_cast<int>(DType::float6_e3m2fn) || number == TINFER_STRING) {
    fail(ErrorCode::usage, "cannot wrap memory as elements of type {}", number);
  }
  const auto dtype = static_cast<DType>(number);
  Tensor tensor = Tensor::view(dtype, shape, data);
  if (tensor.size() > 0) given(data, "data");
  const size_t alignment = size_of(dtype) / (dtype == DType::complex64 || dtype == DType::complex128 ? 2 : 1);
  if (reinterpret_cast<uintptr_t>(data) % alignment != 0) {
    fail(ErrorCode::usage, "data of {} must be aligned to {} bytes", dtype, alignment);
  }
  return tensor;
}

Shape shape_of(size_t rank, const int64_t* sizes) { return given(sizes, rank, "shape"); }

tinfer_contents contents_of(const Value& value) {
  tinfer_contents contents{.kind = static_cast<tinfer_kind>(value.kind())};
  if (value.kind() == Value::Kind::sequence) contents.count = value.items().size();
  if (value.kind() == Value::Kind::map) contents.count = 2;
  if (!value.is_tensor()) return contents;
  const Tensor& tensor = value.tensor();
  contents.count = tensor.size();
  contents.dtype = static_cast<tinfer_dtype>(tensor.dtype());
  contents.rank = tensor.rank();
  contents.shape = tensor.shape().data();
  if (tensor.dtype() == DType::string) return contents;
  contents.data = const_cast<std::byte*>(tensor.raw());
  contents.bytes = tensor.bytes();
  return contents;
}

const Value& value_with_index(const tinfer_value* handle, size_t index) {
  const Value& value = given(handle, "value")->value;
  if (index >= contents_of(value).count) fail(ErrorCode::usage, "{} has no index {}", value, index);
  return value;
}

}  // namespace
}  // namespace tinfer::c

using namespace tinfer;
using namespace tinfer::c;

tinfer_status tinfer_value_wrap(tinfer_dtype dtype, size_t rank, const int64_t* shape, const void* data,
                                tinfer_value** value) {
  return create(value, [&] { return wrap(dtype, shape_of(rank, shape), data); });
}

tinfer_status tinfer_value_strings(size_t rank, const int64_t* shape, const char* const* strings,
                                   tinfer_value** value) {
  return create(value, [&] {
    Tensor tensor(DType::string, shape_of(rank, shape));
    std::ranges::transform(given(strings, tensor.size(), "strings"), tensor.data<std::string>(),
                           [](const char* text) { return given(text, "a string"); });
    return tensor;
  });
}

tinfer_status tinfer_value_sequence(tinfer_value* const* items, size_t count, tinfer_value** value) {
  return create(value, [&] { return Value::sequence(values_of(items, count)); });
}

tinfer_status tinfer_value_map(const tinfer_value* keys, const tinfer_value* values, tinfer_value** value) {
  return create(
      value, [&] { return Value::map(given(keys, "keys")->value.tensor(), given(values, "values")->value.tensor()); });
}

tinfer_status tinfer_value_none(tinfer_value** value) {
  return create(value, [] { return Value(); });
}

tinfer_status tinfer_value_load_npy(const char* path, tinfer_value** value) {
  return create(value, [&] { return load_npy(given(path, "path")); });
}

void tinfer_value_free(tinfer_value* value) { delete value; }

tinfer_status tinfer_value_contents(const tinfer_value* value, tinfer_contents* contents) {
  return guarded([&] { *given(contents, "contents") = contents_of(given(value, "value")->value); });
}

tinfer_status tinfer_value_string(const tinfer_value* value, size_t index, const char** text, size_t* length) {
  return guarded([&] {
    const std::string& element = value_with_index(value, index).tensor().data<std::string>()[index];
    *given(text, "text") = element.c_str();
    if (length != nullptr) *length = element.size();
  });
}

tinfer_status tinfer_value_item(const tinfer_value* value, size_t index, tinfer_value** item) {
  return create(item, [&]() -> Value {
    const Value& whole = value_with_index(value, index);
    if (whole.kind() == Value::Kind::map) return index == 0 ? whole.map_keys() : whole.map_values();
    return whole.items()[index];
  });
}
