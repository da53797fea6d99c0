#include "loaders/onnx/tensors.hpp"

#include <tinfer_onnx.pb.h>

#include <charconv>
#include <cstring>

#include "core/error.hpp"
#include "core/place.hpp"
#include "loaders/elements.hpp"
#include "loaders/model_folder.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer {
namespace {

using onnx::TensorProto;

template <class Body>
auto naming_tensor(const std::string& name, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    throw name.empty() ? error : error.within(format("tensor '{}'", name));
  }
}

Shape shape_of_message(const auto& proto) { return std::span(proto.dims().data(), proto.dims().size()); }

Tensor from_stored_bytes(DType dtype, const Shape& shape, const auto& items) {
  const std::span bytes = std::as_bytes(std::span(items.data(), items.size()));
  expect_stored_bytes(dtype, shape, bytes.size());
  Tensor tensor(dtype, shape);
  unpack_elements(bytes.data(), tensor);
  return tensor;
}

// Each integer holds one element in its low bytes, or one byte of packed elements if they fill a byte evenly.
Tensor from_stored_integers(DType dtype, const Shape& shape, const auto& integers) {
  const int64_t count = checked_count(dtype, shape);
  const bool packed = bits_of(dtype) < 8 && 8 % bits_of(dtype) == 0;
  const uint64_t needed = packed ? packed_bytes(dtype, count) : count;
  require(integers.size() == needed, "{}{} takes {} values, but {} are stored", dtype, shape, needed, integers.size());
  Tensor narrowed(dtype, packed ? Shape{integers.size()} : shape);
  const size_t width = size_of(dtype);
  for (int index = 0; index < integers.size(); ++index) {
    std::memcpy(narrowed.raw() + index * width, &integers[index], width);
  }
  if (packed) return from_stored_bytes(dtype, shape, std::span(narrowed.raw(), narrowed.bytes()));
  normalize_elements(narrowed);
  return narrowed;
}

Tensor from_stored_strings(const Shape& shape, const auto& strings) {
  const int64_t count = checked_count(DType::string, shape);
  require(strings.size() == count, "string{} takes {} values, but {} are stored", shape, count, strings.size());
  return Tensor::of<std::string>(shape, {strings.begin(), strings.end()});
}

Tensor decode_tensor(const TensorProto& proto) {
  const DType dtype = onnx_dtype(proto.data_type());
  const Shape shape = shape_of_message(proto);
  if (!proto.raw_data().empty()) return from_stored_bytes(dtype, shape, proto.raw_data());
  switch (dtype) {
    case DType::string: return from_stored_strings(shape, proto.string_data());
    case DType::float32:
    case DType::complex64: return from_stored_bytes(dtype, shape, proto.float_data());
    case DType::float64:
    case DType::complex128: return from_stored_bytes(dtype, shape, proto.double_data());
    case DType::int64: return from_stored_integers(dtype, shape, proto.int64_data());
    case DType::uint32:
    case DType::uint64: return from_stored_integers(dtype, shape, proto.uint64_data());
    default: return from_stored_integers(dtype, shape, proto.int32_data());
  }
}

uint64_t parse_byte_count(const std::string& text) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  require(error == std::errc() && end == text.data() + text.size(), "'{}' is not a number of bytes", text);
  return count;
}

// The place of each value in the dense tensor. `indices` has either those, or one row of coordinates for each value.
std::vector<int64_t> dense_offsets(const Tensor& indices, int64_t count, const Shape& shape) {
  const Shape grid = indices.rank() == 1 ? Shape{shape.product()} : shape;
  require(indices.shape() == Shape{count} || indices.shape() == Shape{count, shape.rank()},
          "{} sparse values of a tensor of shape {} have indices of shape {}", count, shape, indices.shape());
  const int64_t* coordinate = indices.data<int64_t>();
  std::vector<int64_t> offsets(count);
  for (int64_t& offset : offsets) {
    for (const int64_t size : grid) {
      require(*coordinate >= 0 && *coordinate < size, "the sparse index {} is not below {}", *coordinate, size);
      offset = offset * size + *coordinate++;
    }
  }
  return offsets;
}

}  // namespace

DType onnx_dtype(int64_t number) {
  require(number > 0, "the element type is missing");
  if (number > static_cast<int>(kLastDType)) fail(ErrorCode::unsupported, "ONNX's element type {} is unknown", number);
  return static_cast<DType>(number);
}

bool TensorReader::is_unread(const TensorProto& proto) {
  return proto.has_skipped() || proto.data_location() == TensorProto::EXTERNAL;
}

UnreadTensor TensorReader::locate(const TensorProto& proto) {
  return naming_tensor(proto.name(), [&] {
    const DType dtype = onnx_dtype(proto.data_type());
    const Shape shape = shape_of_message(proto);
    const bool external = proto.data_location() == TensorProto::EXTERNAL;
    const auto read = external ? locate_external(proto) : locate_skipped(proto, dtype, shape);
    return UnreadTensor{dtype, shape, [name = proto.name(), read](Tensor& tensor, ThreadPool& pool) {
                          naming_tensor(name, [&] { read(tensor, pool); });
                        }};
  });
}

UnreadTensor::Reader TensorReader::locate_skipped(const TensorProto& proto, DType dtype, const Shape& shape) const {
  require(proto.skipped().field() == TensorProto::kRawDataFieldNumber || dtype == DType::float32 ||
              dtype == DType::complex64,
          "{} elements are stored as floats", dtype);
  expect_stored_bytes(dtype, shape, proto.skipped().length());
  return [file = file_, offset = proto.skipped().offset()](Tensor& tensor, ThreadPool& pool) {
    read_elements(*file, offset, tensor, pool);
  };
}

ExternalBytes TensorReader::find_external(const TensorProto& proto) {
  const DType dtype = onnx_dtype(proto.data_type());
  const Shape shape = shape_of_message(proto);
  std::string location;
  uint64_t offset = 0;
  uint64_t length = packed_bytes(dtype, checked_count(dtype, shape));
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_byte_count(entry.value());
    if (entry.key() == "length") length = parse_byte_count(entry.value());
  }
  expect_stored_bytes(dtype, shape, length);
  std::string& path = external_paths_[location];
  if (path.empty()) path = resolve_in_model_folder(file_->path(), location, "external data");
  return {.location = location, .path = path, .offset = offset, .length = length};
}

UnreadTensor::Reader TensorReader::locate_external(const TensorProto& proto) {
  const ExternalBytes bytes = find_external(proto);
  // Opened only to be read: a dump does without the file, and a model may have more files than can be open at once.
  return [path = bytes.path, offset = bytes.offset](Tensor& tensor, ThreadPool& pool) {
    at_place(path, [&] { read_elements(*File::open(path), offset, tensor, pool); });
  };
}

Tensor TensorReader::read(const TensorProto& proto) {
  if (!is_unread(proto)) return naming_tensor(proto.name(), [&] { return decode_tensor(proto); });
  const UnreadTensor unread = locate(proto);
  Tensor tensor(unread.dtype, unread.shape);
  ThreadPool this_thread;
  unread.read(tensor, this_thread);
  return tensor;
}

Tensor TensorReader::read(const onnx::SparseTensorProto& proto) {
  const Tensor values = read(proto.values());
  const Tensor indices = values.size() > 0 ? read(proto.indices()) : Tensor(DType::int64, {0});
  return naming_tensor(proto.values().name(), [&] {
    Tensor dense = Tensor::zeros(values.dtype(), shape_of_message(proto));
    const std::vector<int64_t> offsets = dense_offsets(indices, values.size(), dense.shape());
    dispatch_size(dense.dtype(), [&]<class T>() {
      const T* value = reinterpret_cast<const T*>(values.raw());
      for (const int64_t offset : offsets) reinterpret_cast<T*>(dense.raw())[offset] = *value++;
    });
    return dense;
  });
}

}  // namespace tinfer
