#include "data/dataset/column.hpp"

#include <algorithm>
#include <utility>

namespace tinfer {
namespace {

Tensor gather_dataset_rows(const Tensor& all, std::span<const int64_t> rows) {
  Tensor result(all.dtype(), with_rows(all.shape(), std::ssize(rows)));
  const auto gather = [&](auto source, auto* target) {
    const size_t width = source.size() / all.shape()[0];
    for (const int64_t row : rows) target = std::copy_n(source.data() + row * width, width, target);
  };
  if (all.dtype() == DType::string) {
    gather(all.values<std::string>(), result.data<std::string>());
  } else {
    gather(std::span(all.raw(), all.bytes()), result.raw());
  }
  return result;
}

/// The file that holds a row, and the row's offset in it.
std::pair<const File*, uint64_t> locate_record(const Records& records, int64_t row) {
  size_t index = 0;
  for (; index + 1 < records.files.size(); ++index) {
    const auto count =
        static_cast<int64_t>((records.files[index]->size() - records.header_bytes) / records.record_bytes);
    if (row < count) break;
    row -= count;
  }
  return {records.files[index].get(), records.header_bytes + row * records.record_bytes + records.offset};
}

Tensor read_records(const Records& records, std::span<const int64_t> rows) {
  Tensor result(records.dtype, with_rows(records.shape, std::ssize(rows)));
  const size_t width = result.bytes() / rows.size();
  for (size_t first = 0, count = 0; first < rows.size(); first += count) {
    const auto start = locate_record(records, rows[first]);
    const auto is_adjacent = [&](size_t step) {
      return locate_record(records, rows[first + step]) == std::pair(start.first, start.second + step * width);
    };
    count = 1;
    while (first + count < rows.size() && is_adjacent(count)) ++count;
    at_place(start.first->path(),
             [&] { start.first->read(start.second, result.raw() + first * width, count * width); });
  }
  return result;
}

}  // namespace

Shape with_rows(Shape shape, int64_t rows) {
  shape[0] = rows;
  return shape;
}

Column memory_column(const std::string& place, const Tensor& tensor) {
  return {.place = [place](int64_t) { return place; },
          .shape = tensor.shape(),
          .open = [tensor](bool) -> ReadRows { return std::bind_front(gather_dataset_rows, tensor); }};
}

Column stream_column(const std::string& place, const Shape& shape, std::function<ReadNextRows()> start) {
  return {.place = [place](int64_t) { return place; },
          .shape = shape,
          .open = [shape, start = std::move(start)](bool shuffled) -> ReadRows {
            if (shuffled) return std::bind_front(gather_dataset_rows, start()(shape[0]));
            return [next = start()](std::span<const int64_t> rows) { return next(std::ssize(rows)); };
          }};
}

Column record_column(const Records& records) {
  return {.place = [records](int64_t row) { return locate_record(records, row).first->path(); },
          .shape = records.shape,
          .open = [records](bool) -> ReadRows { return std::bind_front(read_records, records); }};
}

}  // namespace tinfer
