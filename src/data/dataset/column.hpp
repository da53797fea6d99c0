// The images or the labels of one split: rows that are read by their indices.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/file.hpp"
#include "core/place.hpp"
#include "tinfer/tensor.hpp"

namespace tinfer {

/// Gives a new tensor with these rows. Errors name the file.
using ReadRows = std::function<Tensor(std::span<const int64_t> rows)>;

/// Gives the next `count` rows of a stream.
using ReadNextRows = std::function<Tensor(int64_t count)>;

struct Column {
  /// The file that holds a row, for messages.
  std::function<std::string(int64_t row)> place;
  /// The rows are along the first axis. The other axes are left out if they vary.
  Shape shape;
  /// Starts a pass. One that is not shuffled asks for each row in turn.
  std::function<ReadRows(bool shuffled)> open;
};

Shape with_rows(Shape shape, int64_t rows);

Column memory_column(const std::string& place, const Tensor& tensor);

/// For what can only be read from front to back. A shuffled pass loads all of it.
Column stream_column(const std::string& place, const Shape& shape, std::function<ReadNextRows()> start);

/// Rows at a fixed distance from each other, in one file or in several that follow each other.
struct Records {
  std::vector<std::shared_ptr<const File>> files;
  uint64_t header_bytes = 0;  ///< What comes before the first record of a file.
  uint64_t record_bytes = 0;
  uint64_t offset = 0;  ///< Of the row in its record.
  DType dtype = DType::uint8;
  Shape shape;  ///< Of all the rows.
};
Column record_column(const Records& records);

}  // namespace tinfer
