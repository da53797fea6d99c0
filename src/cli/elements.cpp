#include "cli/elements.hpp"

#include <fmt/core.h>

namespace tinfer::cli {

bool is_complex(DType dtype) { return dtype == DType::complex64 || dtype == DType::complex128; }

bool is_floating(DType dtype) { return is_complex(dtype) || to_string(dtype).find("float") != std::string::npos; }

Tensor as_reals(const Tensor& tensor) {
  if (!is_complex(tensor.dtype())) return tensor;
  Shape shape = tensor.shape();
  shape.push_back(2);
  return Tensor::view(tensor.dtype() == DType::complex64 ? DType::float32 : DType::float64, shape, tensor.raw());
}

std::vector<NamedValue> parts_of(const Value& value) {
  if (value.kind() == Value::Kind::map) return {{"keys", value.map_keys()}, {"values", value.map_values()}};
  std::vector<NamedValue> parts;
  if (value.kind() == Value::Kind::sequence) {
    for (const Value& item : value.items()) parts.push_back({std::to_string(parts.size()), item});
  }
  return parts;
}

Shape coordinates(int64_t offset, const Shape& shape) {
  Shape index = shape;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    index[axis] = offset % shape[axis];
    offset /= shape[axis];
  }
  return index;
}

std::string element_text(const Tensor& tensor, int64_t offset, int digits) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::string) return '"' + tensor.data<std::string>()[offset] + '"';
  const Tensor element = Tensor::view(dtype, {}, tensor.raw() + offset * size_of(dtype));
  if (dtype == DType::boolean) return element.item<bool>() ? "true" : "false";
  if (dtype == DType::uint64) return std::to_string(element.item<uint64_t>());
  if (!is_floating(dtype)) return std::to_string(element.item<int64_t>());
  const auto parts = as_reals(element).to_vector<double>();
  return fmt::format("{:.{}g}", parts[0], digits) +
         (is_complex(dtype) ? fmt::format("{:+.{}g}j", parts[1], digits) : "");
}

}  // namespace tinfer::cli
