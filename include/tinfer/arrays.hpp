// Inputs and outputs as files: NumPy's `.npy` and `.npz`, and ONNX's `.pb`.
#pragma once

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

/// These write atomically: a failure leaves an existing file as it was. Every value must be a tensor.
TINFER_API void save_npy(const std::string& path, const Tensor& tensor);
TINFER_API void save_npz(const std::string& path, const std::vector<NamedValue>& arrays);

}  // namespace tinfer
