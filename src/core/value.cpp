#include "tinfer/value.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "core/error.hpp"

namespace tinfer {

/// A sequence is a prefix of the slots, so it can share them with the longer ones that were made from it.
struct Value::Items {
  Items(std::vector<Value> values, size_t count) : slots(std::move(values)), taken(count) {}

  std::vector<Value> slots;
  std::atomic<size_t> taken;
};

Value Value::sequence(std::vector<Value> items) {
  for (Value& item : items) item = item.retained();
  Value value;
  value.kind_ = Kind::sequence;
  value.item_count_ = items.size();
  value.items_ = std::make_shared<Items>(std::move(items), value.item_count_);
  return value;
}

Value Value::appended(const Tensor& item) const {
  const std::span<const Value> old = items();
  Value longer = *this;
  ++longer.item_count_;
  size_t next = old.size();
  if (next == items_->slots.size() || !items_->taken.compare_exchange_strong(next, longer.item_count_)) {
    std::vector<Value> slots(2 * old.size() + 1);
    std::ranges::copy(old, slots.begin());
    longer.items_ = std::make_shared<Items>(std::move(slots), longer.item_count_);
  }
  longer.items_->slots[old.size()] = item.retained();
  return longer;
}

Value Value::map(Tensor keys, Tensor values) {
  require(keys.size() == values.size(), "a map has {} keys but {} values", keys.size(), values.size());
  Value value = sequence({std::move(keys), std::move(values)});
  value.kind_ = Kind::map;
  return value;
}

std::span<const Value> Value::items() const {
  if (kind_ != Kind::sequence) reject_access(Kind::sequence);
  return {items_->slots.data(), item_count_};
}

const Tensor& Value::map_keys() const {
  if (kind_ != Kind::map) reject_access(Kind::map);
  return items_->slots.front().tensor();
}

const Tensor& Value::map_values() const {
  if (kind_ != Kind::map) reject_access(Kind::map);
  return items_->slots.back().tensor();
}

void Value::reject_access(Kind requested) const { fail("expected a {}, got {}", requested, *this); }

std::string_view to_string(Value::Kind kind) {
  static constexpr std::array<std::string_view, 4> kNames{"none", "tensor", "sequence", "map"};
  return kNames[static_cast<size_t>(kind)];
}

std::string to_string(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::tensor: return to_string(value.tensor());
    case Value::Kind::sequence: return format("sequence of {}", value.items().size());
    case Value::Kind::map: return format("map of {}", value.map_keys().size());
    default: return "none";
  }
}

}  // namespace tinfer
