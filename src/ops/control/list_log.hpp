#pragma once

#include <cstdint>
#include <vector>

#include "tinfer/value.hpp"

namespace tinfer {

/// A list of tensors in which any position may be set, or left unset, in amortised constant time.
///
/// Values are immutable, and a sequence grows cheaply only at its end. So the list is a sequence that logs its writes:
/// the rows that it began with, its element shape and a record, and then an item and a record for each write.
class ListLog {
 public:
  /// The first positions hold the slices of `rows`. `element_shape` is a scalar if even the rank is unknown.
  static Value make(const Tensor& rows, const Tensor& element_shape, int64_t length);

  /// `value` must outlive it.
  explicit ListLog(const Value& value);

  int64_t length() const { return record(writes_).length; }
  const Tensor& element_shape() const { return entries_[1].tensor(); }
  /// Undefined if the position is not set. It borrows from the list.
  Tensor at(int64_t position) const;
  std::vector<Tensor> items() const;

  /// The list with the given length and `item` at `position`.
  Value with(int64_t position, const Tensor& item, int64_t length) const;
  Value without_last() const;

 private:
  struct Record {
    int64_t position;  // Of the write, or -1 if it only cut the list short.
    int64_t length;    // After the write.
    int64_t in_order;  // How many of the first writes went to the positions 0, 1, 2 and so on.
  };

  const Tensor& rows() const { return entries_[0].tensor(); }
  Tensor row(int64_t position) const;
  /// The writes count from 1; record 0 is that of the new list.
  Record record(int64_t write) const;
  const Tensor& item(int64_t write) const { return entries_[2 * write + 1].tensor(); }
  Value logged(int64_t position, const Tensor& item, int64_t length) const;
  Value compacted() const;

  const Value& value_;
  std::span<const Value> entries_;
  int64_t writes_;
};

}  // namespace tinfer
