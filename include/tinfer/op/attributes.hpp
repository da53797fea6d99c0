// The named settings that an operator is built from, in a form that belongs to no file format.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tinfer/op/fact.hpp"

namespace tinfer {

using Floats = std::vector<float>;
using Strings = std::vector<std::string>;
using Attribute = std::variant<int64_t, float, std::string, Tensor, Ints, Floats, Strings>;

/// It remembers which attributes were read, so that a loader can refuse one that would be silently ignored.
class TINFER_API Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<std::pair<std::string_view, Attribute>> attributes);

  void set(std::string_view name, Attribute value);
  std::optional<Attribute> remove(std::string_view name);
  bool has(std::string_view name) const;

  /// `T` is one of the types of Attribute, bool or DType. Throws if the attribute has another type.
  template <class T>
  TINFER_API std::optional<T> find(std::string_view name) const;

  template <class T>
  T get(std::string_view name, std::type_identity_t<T> fallback) const {
    return find<T>(name).value_or(std::move(fallback));
  }

  /// Throws if the attribute is missing.
  template <class T>
  T get(std::string_view name) const {
    auto value = find<T>(name);
    if (!value) fail_missing(name);
    return *std::move(value);
  }

  /// A string attribute as the enumerator at its position among `choices`. The first is the default.
  template <class Enum>
  Enum choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
    return static_cast<Enum>(choice_index(name, choices));
  }

  Strings unread() const;

 private:
  struct Entry {
    std::string name;
    Attribute value;
    mutable bool read = false;
  };

  [[noreturn]] static void fail_missing(std::string_view name);
  int choice_index(std::string_view name, std::initializer_list<std::string_view> choices) const;

  std::vector<Entry> entries_;
};

template <>
std::optional<bool> Attributes::find(std::string_view name) const;
template <>
std::optional<DType> Attributes::find(std::string_view name) const;

}  // namespace tinfer
