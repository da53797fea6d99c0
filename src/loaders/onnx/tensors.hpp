// Tensors from ONNX's TensorProto, in all of its encodings.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "core/file.hpp"
#include "loaders/onnx/schema_fwd.hpp"
#include "tinfer/op/thread_pool.hpp"
#include "tinfer/tensor.hpp"

namespace tinfer {

/// The type that ONNX numbers so. Throws if there is none.
DType onnx_dtype(int64_t number);

/// A tensor whose elements are still in a file.
struct UnreadTensor {
  using Reader = std::function<void(Tensor&, ThreadPool&)>;

  DType dtype;
  Shape shape;
  /// Fills a tensor of that dtype and shape, from any thread. It outlives the TensorReader and the message.
  Reader read;
};

/// The elements of a tensor in a file beside the model.
struct ExternalBytes {
  std::string location;  ///< What the model calls the file.
  std::string path;
  uint64_t offset;
  uint64_t length;
};

/// Decodes the tensors of one file. Errors name the tensor.
class TensorReader {
 public:
  explicit TensorReader(std::shared_ptr<const File> file) : file_(std::move(file)) {}

  /// Whether the message only says where its elements are.
  static bool is_unread(const onnx::TensorProto& proto);

  /// For a message that `is_unread`.
  UnreadTensor locate(const onnx::TensorProto& proto);

  /// For a message with external data.
  ExternalBytes find_external(const onnx::TensorProto& proto);

  Tensor read(const onnx::TensorProto& proto);

  /// The dense equivalent.
  Tensor read(const onnx::SparseTensorProto& proto);

 private:
  UnreadTensor::Reader locate_skipped(const onnx::TensorProto& proto, DType dtype, const Shape& shape) const;
  UnreadTensor::Reader locate_external(const onnx::TensorProto& proto);

  std::shared_ptr<const File> file_;
  std::map<std::string, std::string> external_paths_;  // By location.
};

}  // namespace tinfer
