#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "tinfer/tensor.hpp"

namespace tinfer {

/// What flows along a graph's edges: a tensor, a sequence, a map, or nothing (an empty optional).
/// An optional that has an element is that element.
class TINFER_API Value {
 public:
  enum class Kind : uint8_t { none, tensor, sequence, map };

  Value() = default;
  Value(Tensor tensor) : tensor_(std::move(tensor)), kind_(tensor_.defined() ? Kind::tensor : Kind::none) {}

  static Value sequence(std::vector<Value> items);

  /// A map from each element of `keys` to the element of `values` at the same position.
  static Value map(Tensor keys, Tensor values);

  Kind kind() const { return kind_; }
  bool is_none() const { return kind_ == Kind::none; }
  bool is_tensor() const { return kind_ == Kind::tensor; }

  /// Each of these throws if the value is of another kind.
  const Tensor& tensor() const {
    if (kind_ != Kind::tensor) reject_access(Kind::tensor);
    return tensor_;
  }
  Tensor& tensor() {
    if (kind_ != Kind::tensor) reject_access(Kind::tensor);
    return tensor_;
  }
  std::span<const Value> items() const;
  const Tensor& map_keys() const;
  const Tensor& map_values() const;

  /// This sequence with one more item at its end, in amortised constant time.
  Value appended(const Tensor& item) const;

  /// A value that keeps its elements alive. Sequences and maps always do.
  Value retained() const { return is_tensor() ? Value(tensor_.retained()) : *this; }

 private:
  struct Items;

  [[noreturn]] void reject_access(Kind requested) const;

  Tensor tensor_;
  std::shared_ptr<Items> items_;
  size_t item_count_ = 0;
  Kind kind_ = Kind::none;
};

TINFER_API std::string_view to_string(Value::Kind kind);

/// The type and shape, as "float32[1,3]" or "sequence of 4".
TINFER_API std::string to_string(const Value& value);

}  // namespace tinfer
