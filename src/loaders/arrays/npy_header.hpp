// The header of a `.npy` file: a signature, and a Python dictionary that describes the array.
#pragma once

#include <cstdint>
#include <string>

#include "loaders/arrays/byte_stream.hpp"
#include "tinfer/shape.hpp"

namespace tinfer {

struct NpyHeader {
  char kind = 0;           ///< NumPy's letter: `f`, `i`, `u`, `b`, `c`, `U` (UTF-32), `S` (bytes) or `V` (nameless).
  int64_t item_bytes = 0;  ///< What one element takes in the file.
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

/// Leaves the stream at the first element.
NpyHeader read_npy_header(ByteStream& stream);

/// The header of a little-endian, row-major array.
std::string encode_npy_header(char kind, int64_t item_bytes, const Shape& shape);

}  // namespace tinfer
