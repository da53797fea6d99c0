#include "ops/control/list_log.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "tinfer/op/dim.hpp"

namespace tinfer {

Value ListLog::make(const Tensor& rows, const Tensor& element_shape, int64_t length) {
  require(length >= 0 && length <= kMaxSymbolValue, "a list cannot have the length {}", length);
  return Value::sequence({rows, element_shape, Tensor::of<int64_t>({-1, length, 0})});
}

ListLog::ListLog(const Value& value) : value_(value), entries_(value.items()), writes_(std::ssize(entries_) / 2 - 1) {
  require(entries_.size() >= 3 && entries_.size() % 2 == 1 && rows().rank() > 0, "expected a list, got a {}", value);
}

ListLog::Record ListLog::record(int64_t write) const {
  const auto fields = entries_[2 * write + 2].tensor().values<int64_t>();
  require(fields.size() == 3 && fields[2] >= 0 && fields[2] <= write, "expected a list, got a {}", value_);
  return {.position = fields[0], .length = fields[1], .in_order = fields[2]};
}

Tensor ListLog::row(int64_t position) const {
  const Shape& shape = rows().shape();
  if (position >= shape[0]) return {};
  const size_t bytes = rows().bytes() / shape[0];
  return Tensor::view(rows().dtype(), shape.slice(1, shape.rank()), rows().raw() + position * bytes);
}

Tensor ListLog::at(int64_t position) const {
  require(position >= 0 && position < length(), "position {} is out of range for a list of {}", position, length());
  const int64_t in_order = record(writes_).in_order;
  for (int64_t write = writes_; write > in_order; --write) {
    const Record entry = record(write);
    if (entry.position == position) return item(write);
    if (entry.length <= position) return {};
  }
  return position < in_order ? item(position + 1) : row(position);
}

std::vector<Tensor> ListLog::items() const {
  std::vector<Tensor> all(record(0).length);
  for (int64_t position = 0; position < std::ssize(all); ++position) all[position] = row(position);
  for (int64_t write = 1; write <= writes_; ++write) {
    const Record entry = record(write);
    all.resize(entry.length);
    if (entry.position >= 0) all.at(entry.position) = item(write);
  }
  return all;
}

Value ListLog::logged(int64_t position, const Tensor& item, int64_t length) const {
  const int64_t in_order = record(writes_).in_order;
  const bool follows = in_order == writes_ && position == writes_;
  return value_.appended(item).appended(Tensor::of<int64_t>({position, length, in_order + (follows ? 1 : 0)}));
}

Value ListLog::compacted() const {
  const std::vector<Tensor> all = items();
  Value list = make(Tensor(rows().dtype(), {0}), element_shape(), length());
  for (int64_t position = 0; position < std::ssize(all); ++position) {
    if (all[position].defined()) list = ListLog(list).logged(position, all[position], length());
  }
  return list;
}

Value ListLog::with(int64_t position, const Tensor& item, int64_t length) const {
  require(position >= 0 && position < length && length <= kMaxSymbolValue,
          "position {} is out of range for a list of {}", position, length);
  // A loop that overwrites its items must not keep them all.
  if (writes_ < 2 * length + 16) return logged(position, item, length);
  return ListLog(compacted()).logged(position, item, length);
}

Value ListLog::without_last() const { return logged(-1, element_shape(), length() - 1); }

}  // namespace tinfer
