// A TFLite file: its verified flatbuffer, and the tensors in it.
#pragma once

#include <tflite_generated.h>

#include <cstdlib>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "core/error.hpp"
#include "core/file.hpp"
#include "graph/graph.hpp"

namespace tinfer {

// A flatbuffer leaves out what is empty or has only defaults. These read such a part as if it were there.
template <class T>
const T& or_empty(const T* part) {
  // As a vector its length is 0. As a table it is its own list of fields, and that is 0 bytes long.
  alignas(8) static constexpr uint8_t kNothing[8] = {};
  return part != nullptr ? *part : *reinterpret_cast<const T*>(kNothing);
}
inline std::string_view text_of(const flatbuffers::String* text) { return or_empty(text).string_view(); }
inline Ints ints_of(const flatbuffers::Vector<int32_t>* list) { return {or_empty(list).begin(), or_empty(list).end()}; }

/// Throws if there is no such item. The verifier checks offsets, but knows nothing of indices.
template <class T>
const T& item_at(const flatbuffers::Vector<flatbuffers::Offset<T>>* items, int64_t index, std::string_view what) {
  const int64_t count = or_empty(items).size();
  require(index >= 0 && index < count, "it refers to {} {}, but there are {}", what, index, count);
  return *items->Get(index);
}

/// Throws if tinfer lacks the type.
DType dtype_of_tensor(const tflite::Tensor& tensor);
/// As it was when the model was converted: a size that is open is given as 1.
Shape shape_of_tensor(const tflite::Tensor& tensor);
/// Sizes that are open have no name.
Declaration declaration_of_tensor(const tflite::Tensor& tensor);
/// Whether its elements are codes, which stand for real numbers.
bool is_quantized(const tflite::Tensor& tensor);
/// Of a quantised tensor: a scalar, or one for each slice along its axis. The zero points are int64.
Tensor scales_of_tensor(const tflite::Tensor& tensor);
Tensor zero_points_of_tensor(const tflite::Tensor& tensor);

class TfLiteFile {
 public:
  /// Reads all but the weights. Throws if the flatbuffer is damaged.
  explicit TfLiteFile(std::shared_ptr<const File> file);

  const tflite::Model& model() const { return *tflite::GetModel(bytes_.get()); }
  const tflite::Subgraph& subgraph(int64_t index) const { return item_at(model().subgraphs(), index, "subgraph"); }
  const tflite::OperatorCode& code(const tflite::Operator& op) const;
  tflite::Builtin builtin(const tflite::Operator& op) const;

  /// Null if the tensor has no elements in the file.
  OpPtr constant(const tflite::Tensor& tensor);

  /// The inputs or outputs of an operator or a subgraph. They are charged for.
  Ints indices(const flatbuffers::Vector<int32_t>* stored);

  /// Counts memory that loading is about to take, and throws if that is out of proportion: a small file can refer to
  /// each of its parts any number of times.
  void charge(uint64_t bytes);

 private:
  struct Free {
    void operator()(uint8_t* bytes) const { std::free(bytes); }
  };

  std::shared_ptr<const File> file_;
  std::unique_ptr<uint8_t, Free> bytes_;
  std::unordered_map<const tflite::Tensor*, OpPtr> constants_;
  uint64_t charged_ = 0;
};

}  // namespace tinfer
