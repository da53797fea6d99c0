// NumPy's format for one array.
#pragma once

#include <cstdint>
#include <string_view>

#include "loaders/arrays/byte_stream.hpp"
#include "loaders/arrays/npy_header.hpp"
#include "tinfer/op/function_ref.hpp"
#include "tinfer/tensor.hpp"

namespace tinfer {

/// Reads the rows of an array from front to back; see `ArrayReader`.
class NpyReader {
 public:
  /// For `expected`, see `load_npy`.
  NpyReader(const StoredBytes& source, DType expected);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return header_.shape; }
  int64_t rows_left() const { return (shape().empty() ? 1 : shape()[0]) - next_row_; }

  Tensor read(int64_t rows);
  Tensor read_all() { return read(rows_left()); }

  bool seekable() const { return !source_.deflated && !header_.fortran_order && !shape().empty(); }
  void seek(int64_t row);

 private:
  Tensor allocate_rows(int64_t rows) const;
  Tensor read_from_blocks(int64_t rows);
  Tensor gather_fortran_rows(int64_t first, int64_t rows) const;

  StoredBytes source_;
  ByteStream stream_;
  NpyHeader header_;
  uint64_t first_element_ = source_.size - stream_.remaining();
  DType dtype_;
  int64_t next_row_ = 0;
  // In Fortran order a row is spread over the whole file, so each pass over it gathers a block of many.
  Tensor block_;
  int64_t block_start_ = 0;
};

/// Passes the file to `write` in pieces.
void write_npy(const Tensor& tensor, FunctionRef<void(std::string_view)> write);

}  // namespace tinfer
