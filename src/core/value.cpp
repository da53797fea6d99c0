#include "tinfer/value.hpp"

#include <array>

#include "core/error.hpp"

namespace tinfer {

Value Value::sequence(std::vector<Value> items) {
  for (Value& item : items) item = item.retained();
  Value value;
  value.kind_ = Kind::sequence;
  value.items_ = std::make_shared<const std::vector<Value>>(std::move(items));
  return value;
}

Value Value::map(Tensor keys, Tensor values) {
  require(keys.size() == values.size(), "a map has {} keys but {} values", keys.size(), values.size());
  Value value = sequence({std::move(keys), std::move(values)});
  value.kind_ = Kind::map;
  return value;
}

const std::vector<Value>& Value::items() const {
  if (kind_ != Kind::sequence) reject_access(Kind::sequence);
  return *items_;
}

const Tensor& Value::map_keys() const {
  if (kind_ != Kind::map) reject_access(Kind::map);
  return items_->front().tensor();
}

const Tensor& Value::map_values() const {
  if (kind_ != Kind::map) reject_access(Kind::map);
  return items_->back().tensor();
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
