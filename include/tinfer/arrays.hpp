// Inputs and outputs as files: NumPy's `.npy` and `.npz`, and ONNX's `.pb`.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tinfer/value.hpp"

namespace tinfer {

/// A value with the name that its file gives it, which may be empty.
struct NamedValue {
  std::string name;
  Value value;
};

/// Reads any version, byte order and memory order. Strings become UTF-8; pickled objects are refused.
/// NumPy saves the types of `ml_dtypes` as nameless bytes: those are read as `expected` if it has their size.
/// Failing that, two nameless bytes are bfloat16, and one is uint8.
TINFER_API Tensor load_npy(const std::string& path, DType expected = DType::undefined);

/// The members in the archive's order, named without their ".npy".
TINFER_API std::vector<NamedValue> load_npz(const std::string& path);

/// The message that a `.pb` file holds. The file does not say; the type of the model's input or output does.
enum class PbMessage { tensor, sequence, map, optional };

TINFER_API NamedValue load_pb(const std::string& path, PbMessage message = PbMessage::tensor);

/// What a `.npy`, `.npz` or `.pb` tensor file holds, whichever its content shows it to be. Pipes work too.
TINFER_API std::vector<NamedValue> load_arrays(const std::string& path, DType expected = DType::undefined);

/// Reads one array from front to back, some rows at a time. A row is one index of the first axis; a scalar has one.
/// It holds no more than it returns, or a block of 32 MB for an array in Fortran order. Errors name the file.
class TINFER_API ArrayReader {
 public:
  ArrayReader(ArrayReader&&) noexcept;
  ArrayReader& operator=(ArrayReader&&) noexcept;
  ~ArrayReader();

  DType dtype() const;
  /// Of the whole array.
  const Shape& shape() const;
  int64_t rows_left() const;

  /// The next `rows` rows, or all that are left. An archive's checksum is checked with the last of them.
  Tensor read(int64_t rows);

  /// Whether the array has rows, and is neither compressed nor in Fortran order.
  bool seekable() const;
  /// Makes `row` the next one. The checksum is then not checked.
  void seek(int64_t row);

 private:
  friend class ArrayFile;
  struct State;
  explicit ArrayReader(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

/// An open `.npy` or `.npz` file. Its readers are independent of each other, and may outlive it.
class TINFER_API ArrayFile {
 public:
  explicit ArrayFile(const std::string& path);

  /// As `load_npz` names them. A `.npy` file has one array, with an empty name.
  std::vector<std::string> names() const;

  /// A reader at the first row. For `expected`, see `load_npy`.
  ArrayReader open(const std::string& name = "", DType expected = DType::undefined) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// These write atomically: a failure leaves an existing file as it was. Every value must be a tensor.
TINFER_API void save_npy(const std::string& path, const Tensor& tensor);
TINFER_API void save_npz(const std::string& path, const std::vector<NamedValue>& arrays);
TINFER_API void save_text(const std::string& path, const std::string& text);

/// Throws what saving to `path` would, as far as that can be known beforehand. It leaves nothing behind.
TINFER_API void check_writable(const std::string& path);

}  // namespace tinfer
