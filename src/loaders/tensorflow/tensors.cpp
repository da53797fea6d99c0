#include "loaders/tensorflow/tensors.hpp"

#include <graph_def.pb.h>

#include <algorithm>
#include <cstring>

#include "core/error.hpp"
#include "loaders/elements.hpp"
#include "ops/constant.hpp"

namespace tinfer {
namespace {

/// The elements that a typed list spells out. Its last one stands for all that follow, and none for zeros.
template <class List>
Tensor listed_elements(DType dtype, const List& list, int numbers_in_element = 1) {
  Tensor listed(dtype, {list.size() / numbers_in_element});
  const size_t width = size_of(dtype) / numbers_in_element;  // A narrow element is in the low bytes of its number.
  for (int index = 0; index < listed.size() * numbers_in_element; ++index) {
    std::memcpy(listed.raw() + index * width, &list[index], width);
  }
  return listed;
}

Tensor listed_elements(DType dtype, const tf::TensorProto& proto) {
  switch (dtype) {
    case DType::string:
      return Tensor::of<std::string>({proto.string_val_size()}, {proto.string_val().begin(), proto.string_val().end()});
    case DType::float32: return listed_elements(dtype, proto.float_val());
    case DType::float64: return listed_elements(dtype, proto.double_val());
    case DType::complex64: return listed_elements(dtype, proto.scomplex_val(), 2);
    case DType::complex128: return listed_elements(dtype, proto.dcomplex_val(), 2);
    case DType::float16:
    case DType::bfloat16: return listed_elements(dtype, proto.half_val());
    case DType::boolean: return listed_elements(dtype, proto.bool_val());
    case DType::int64: return listed_elements(dtype, proto.int64_val());
    case DType::uint32: return listed_elements(dtype, proto.uint32_val());
    case DType::uint64: return listed_elements(dtype, proto.uint64_val());
    default: return listed_elements(dtype, proto.int_val());
  }
}

void fill_from_list(const Tensor& listed, Tensor& tensor) {
  const size_t width = size_of(tensor.dtype());
  for (int64_t index = 0; index < tensor.size(); ++index) {
    const int64_t source = std::min(index, listed.size() - 1);
    if (tensor.dtype() == DType::string) {
      tensor.data<std::string>()[index] = listed.data<std::string>()[source];
    } else {
      std::memcpy(tensor.raw() + index * width, listed.raw() + source * width, width);
    }
  }
}

OpPtr listed_constant(DType dtype, const Shape& shape, const tf::TensorProto& proto) {
  const int64_t count = checked_count(dtype, shape);
  Tensor listed = listed_elements(dtype, proto);
  require(listed.size() <= count, "{}{} takes {} values, but {} are stored", dtype, shape, count, listed.size());
  if (listed.size() == 0) listed = Tensor::zeros(dtype, {1});
  // A few bytes may stand for any number of elements, which a dump must not pay for.
  if (count * size_of(dtype) >= kMinSkippedBytes) {
    return make_op<StoredConstant>(dtype, shape, [listed](Tensor& all, ThreadPool&) { fill_from_list(listed, all); });
  }
  Tensor tensor(dtype, shape);
  fill_from_list(listed, tensor);
  return make_op<Constant>(tensor);
}

}  // namespace

std::vector<Route> graph_def_routes() {
  return {{"GraphDef", 1, "NodeDef"},      {"GraphDef", 2, "Library"},          {"Library", 1, "FunctionDef"},
          {"FunctionDef", 3, "NodeDef"},   {"NodeDef", 5, "AttrEntry"},         {"AttrEntry", 2, "AttrValue"},
          {"AttrValue", 8, "TensorProto"}, {"TensorProto", 4, Route::kElements}};
}

DType tensorflow_dtype(int number) {
  using enum DType;
  // The quantised types, 11 to 13, 15 and 16, are stored as plain integers.
  constexpr DType kTypes[] = {undefined, float32, float64,    int32,   uint8,     int16,     int8,     string,
                              complex64, int64,   boolean,    int8,    uint8,     int32,     bfloat16, int16,
                              uint16,    uint16,  complex128, float16, undefined, undefined, uint32,   uint64};
  constexpr int kReference = 100;  // Added to the type of a TensorFlow 1 variable.
  const size_t index = number > kReference ? number - kReference : number;
  return index < std::size(kTypes) ? kTypes[index] : undefined;
}

DType expect_tensorflow_dtype(int number) {
  const DType dtype = tensorflow_dtype(number);
  if (dtype == DType::undefined) fail(ErrorCode::unsupported, "TensorFlow's element type {} is not supported", number);
  return dtype;
}

Shape tensorflow_shape(const tf::TensorShapeProto& proto) {
  std::vector<int64_t> sizes;
  for (const auto& dim : proto.dim()) sizes.push_back(dim.size());
  return std::span<const int64_t>(sizes);
}

Declaration tensorflow_declaration(int dtype, const tf::TensorShapeProto& shape) {
  Declaration declared{.dtype = tensorflow_dtype(dtype)};
  if (shape.unknown_rank()) return declared;
  declared.shape.emplace();
  for (const auto& dim : shape.dim()) {
    declared.shape->push_back({.value = dim.size() >= 0 ? std::optional<int64_t>(dim.size()) : std::nullopt});
  }
  return declared;
}

OpPtr tensorflow_constant(const tf::TensorProto& proto, const std::shared_ptr<const File>& file) {
  const DType dtype = expect_tensorflow_dtype(proto.dtype());
  const Shape shape = tensorflow_shape(proto.tensor_shape());
  if (proto.has_skipped()) {
    return file_constant(file, proto.skipped().offset(), proto.skipped().length(), dtype, shape);
  }
  if (proto.tensor_content().empty()) return listed_constant(dtype, shape, proto);
  // However many they are, these elements cannot wait: the message is gone once the graph is built.
  expect_stored_bytes(dtype, shape, proto.tensor_content().size());
  Tensor tensor(dtype, shape);
  unpack_elements(proto.tensor_content().data(), tensor);
  return make_op<Constant>(tensor);
}

}  // namespace tinfer
