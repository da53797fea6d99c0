#include "loaders/tflite/model_file.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "core/limits.hpp"
#include "loaders/elements.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer {
namespace {

/// In the order of TFLite's numbers. Resources and variants have none.
constexpr DType kTfLiteDTypes[] = {
    DType::float32,  DType::float16,   DType::int32,     DType::uint8,         DType::int64,      DType::string,
    DType::boolean,  DType::int16,     DType::complex64, DType::int8,          DType::float64,    DType::complex128,
    DType::uint64,   DType::undefined, DType::undefined, DType::uint32,        DType::uint16,     DType::int4,
    DType::bfloat16, DType::int2,      DType::uint4,     DType::float8_e4m3fn, DType::float8_e5m2};

using ByteRange = std::pair<uint64_t, uint64_t>;

/// Finds the buffers in a file that is not yet verified, with reads that are each checked.
class BufferFinder {
 public:
  explicit BufferFinder(const File& file) : file_(file) {}

  /// In order.
  std::vector<ByteRange> large_buffers() const {
    constexpr uint64_t kLeastBytes = 4096;
    std::vector<ByteRange> ranges;
    const uint64_t list = field(follow(0), tflite::Model::VT_BUFFERS);
    const uint64_t first = list == 0 ? 0 : follow(list) + 4;
    for (uint64_t index = 0, count = first == 0 ? 0 : read<uint32_t>(first - 4); index < count; ++index) {
      const auto [begin, size] = contents(follow(first + 4 * index));
      if (size >= kLeastBytes && begin < file_.size()) {
        ranges.emplace_back(begin, begin + std::min(size, file_.size() - begin));
      }
    }
    std::ranges::sort(ranges);
    return ranges;
  }

 private:
  template <class T>
  T read(uint64_t position) const {
    T value;
    file_.read(position, &value, sizeof value);
    return value;
  }

  uint64_t follow(uint64_t position) const { return position + read<uint32_t>(position); }

  /// Where a table has a field; 0 if it is absent.
  uint64_t field(uint64_t table, uint16_t slot) const {
    const uint64_t slots = table - read<int32_t>(table);
    const uint16_t offset = slot < read<uint16_t>(slots) ? read<uint16_t>(slots + slot) : 0;
    return offset == 0 ? 0 : table + offset;
  }

  /// The position and the size.
  std::pair<uint64_t, uint64_t> contents(uint64_t buffer) const {
    if (const uint64_t data = field(buffer, tflite::Buffer::VT_DATA)) {
      const uint64_t length = follow(data);
      return {length + 4, read<uint32_t>(length)};
    }
    const uint64_t offset = field(buffer, tflite::Buffer::VT_OFFSET);
    const uint64_t size = offset == 0 ? 0 : field(buffer, tflite::Buffer::VT_SIZE);
    if (size == 0 || read<uint64_t>(offset) <= 1) return {};
    return {read<uint64_t>(offset), read<uint64_t>(size)};
  }

  const File& file_;
};

/// A scalar if there is one. Converters align a vector to no more than its length needs.
template <class T>
Tensor tensor_of_vector(const flatbuffers::Vector<T>& values) {
  Tensor tensor(dtype_of<T>, values.size() == 1 ? Shape{} : Shape{values.size()});
  std::copy_n(values.Data(), tensor.bytes(), reinterpret_cast<uint8_t*>(tensor.raw()));
  return tensor;
}

}  // namespace

DType dtype_of_tensor(const tflite::Tensor& tensor) {
  const DType dtype = tensor.type() < std::size(kTfLiteDTypes) ? kTfLiteDTypes[tensor.type()] : DType::undefined;
  if (dtype != DType::undefined) return dtype;
  fail(ErrorCode::unsupported, "the tensor '{}' has the type {}, which is not supported", text_of(tensor.name()),
       int{tensor.type()});
}

Shape shape_of_tensor(const tflite::Tensor& tensor) { return ints_of(tensor.shape()); }

Declaration declaration_of_tensor(const tflite::Tensor& tensor) {
  const bool has_signature = or_empty(tensor.shape_signature()).size() > 0;
  Declaration declared{.dtype = dtype_of_tensor(tensor), .shape = std::vector<Declaration::Size>()};
  for (const int64_t size : has_signature ? Shape(ints_of(tensor.shape_signature())) : shape_of_tensor(tensor)) {
    declared.shape->push_back({.value = size < 0 ? std::nullopt : std::optional(size)});
  }
  return declared;
}

bool is_quantized(const tflite::Tensor& tensor) {
  const tflite::Quantization& quantization = or_empty(tensor.quantization());
  if (quantization.details_kind() != 0) {
    fail(ErrorCode::unsupported,
         "the tensor '{}' is quantised in blocks or in a way of its own, which is not supported",
         text_of(tensor.name()));
  }
  constexpr DTypeSet kCodes = kIntegers | DTypeSet{DType::int4, DType::uint4, DType::int2};
  return or_empty(quantization.scales()).size() > 0 && kCodes.contains(dtype_of_tensor(tensor));
}

Tensor scales_of_tensor(const tflite::Tensor& tensor) { return tensor_of_vector(*tensor.quantization()->scales()); }

Tensor zero_points_of_tensor(const tflite::Tensor& tensor) {
  const auto& stored = or_empty(tensor.quantization()->zero_points());
  const size_t count = tensor.quantization()->scales()->size();
  require(stored.size() <= 1 || stored.size() == count, "the tensor '{}' has {} scales and {} zero points",
          text_of(tensor.name()), count, stored.size());
  const Tensor zeros = stored.size() == 0 ? Tensor::scalar(int64_t{0}) : tensor_of_vector(stored);
  return zeros.size() == count ? zeros : Tensor::of(Ints(count, zeros.item<int64_t>()));
}

TfLiteFile::TfLiteFile(std::shared_ptr<const File> file) try : file_(std::move(file)) {
  // The verifier needs the flatbuffer in one piece. The pages where the weights would be are never touched, and so
  // take no memory. A mapping of the file would do the same, but raises a signal if the file is cut short meanwhile.
  const uint64_t size = std::min<uint64_t>(file_->size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  bytes_.reset(static_cast<uint8_t*>(std::calloc(size, 1)));
  if (!bytes_) throw std::bad_alloc();
  std::vector<ByteRange> skipped = BufferFinder(*file_).large_buffers();
  skipped.emplace_back(size, size);
  uint64_t next = 0;
  for (const auto& [begin, end] : skipped) {
    if (next < std::min(begin, size)) file_->read(next, bytes_.get() + next, std::min(begin, size) - next);
    next = std::max(next, end);
  }
  flatbuffers::Verifier verifier(bytes_.get(), size);
  require(tflite::VerifyModelBuffer(verifier), "its flatbuffer does not verify");
} catch (const Error& error) {
  throw error.within("this TFLite model is truncated or damaged");
}

const tflite::OperatorCode& TfLiteFile::code(const tflite::Operator& op) const {
  return item_at(model().operator_codes(), op.code_index(), "operator code");
}

tflite::Builtin TfLiteFile::builtin(const tflite::Operator& op) const {
  return static_cast<tflite::Builtin>(std::max<int32_t>(code(op).small_code(), code(op).code()));
}

OpPtr TfLiteFile::constant(const tflite::Tensor& tensor) try {
  if (tensor.external_buffer() != 0) fail(ErrorCode::unsupported, "weights in another file are not supported");
  if (tensor.buffer() == 0) return nullptr;
  const tflite::Buffer& buffer = item_at(model().buffers(), tensor.buffer(), "buffer");
  const bool is_outside = buffer.offset() > 1;
  const uint64_t size = is_outside ? buffer.size() : or_empty(buffer.data()).size();
  if (size == 0) return nullptr;
  OpPtr& op = constants_[&tensor];
  if (op) return op;
  const uint64_t offset = is_outside ? buffer.offset() : buffer.data()->data() - bytes_.get();
  require(offset <= file_->size() && size <= file_->size() - offset,
          "this TFLite model is truncated or damaged: it has {} bytes, but {} are needed at offset {}", file_->size(),
          size, offset);
  const DType dtype = dtype_of_tensor(tensor);
  if (dtype == DType::string || tensor.sparsity() != nullptr) {
    fail(ErrorCode::unsupported, "constants that are sparse or hold strings are not supported");
  }
  return op = file_constant(file_, offset, size, dtype, shape_of_tensor(tensor));
} catch (const Error& error) {
  throw error.within(format("tensor '{}'", text_of(tensor.name())));
}

Ints TfLiteFile::indices(const flatbuffers::Vector<int32_t>* stored) {
  constexpr uint64_t kBytesOfNode = 256;
  charge(kBytesOfNode * (1 + uint64_t{or_empty(stored).size()}));
  return ints_of(stored);
}

void TfLiteFile::charge(uint64_t bytes) {
  constexpr uint64_t kBytesOfNodeAndEdges = 1024;
  charged_ += bytes;
  // Tables may be shared, so a small file can stand for a large graph.
  const uint64_t expansion = charged_ - std::min(charged_, 8 * file_->size());
  check_limit(&Limits::expanded_nodes, expansion / kBytesOfNodeAndEdges, "the model expands to {} nodes or more");
}

}  // namespace tinfer
