#include "tinfer/op/attributes.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer {
namespace {

constexpr std::array kAttributeTypeNames{"an integer",         "a float",          "a string",         "a tensor",
                                         "a list of integers", "a list of floats", "a list of strings"};

}  // namespace

Attributes::Attributes(std::initializer_list<std::pair<std::string_view, Attribute>> attributes) {
  for (const auto& [name, value] : attributes) set(name, value);
}

void Attributes::set(std::string_view name, Attribute value) {
  remove(name);
  entries_.push_back({.name = std::string(name), .value = std::move(value)});
}

std::optional<Attribute> Attributes::remove(std::string_view name) {
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  if (entry == entries_.end()) return std::nullopt;
  Attribute value = std::move(entry->value);
  entries_.erase(entry);
  return value;
}

bool Attributes::has(std::string_view name) const {
  return std::ranges::find(entries_, name, &Entry::name) != entries_.end();
}

template <class T>
std::optional<T> Attributes::find(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  if (entry == entries_.end()) return std::nullopt;
  entry->read = true;
  if (const T* value = std::get_if<T>(&entry->value)) return *value;
  fail("the attribute '{}' is {}, expected {}", name, kAttributeTypeNames[entry->value.index()],
       kAttributeTypeNames[Attribute(T{}).index()]);
}

template std::optional<int64_t> Attributes::find(std::string_view) const;
template std::optional<float> Attributes::find(std::string_view) const;
template std::optional<std::string> Attributes::find(std::string_view) const;
template std::optional<Tensor> Attributes::find(std::string_view) const;
template std::optional<Ints> Attributes::find(std::string_view) const;
template std::optional<Floats> Attributes::find(std::string_view) const;
template std::optional<Strings> Attributes::find(std::string_view) const;

template <>
std::optional<bool> Attributes::find(std::string_view name) const {
  const auto number = find<int64_t>(name);
  return number ? std::optional(*number != 0) : std::nullopt;
}

// Clang would give it the visibility of DType.
template <>
TINFER_API std::optional<DType> Attributes::find(std::string_view name) const {
  const auto number = find<int64_t>(name);
  if (!number || *number == 0) return std::nullopt;
  if (*number < 0 || *number > static_cast<int64_t>(kLastDType)) {
    fail(ErrorCode::unsupported, "the attribute '{}' names the unknown dtype {}", name, *number);
  }
  return static_cast<DType>(*number);
}

void Attributes::fail_missing(std::string_view name) { fail("the attribute '{}' is missing", name); }

int Attributes::choice_index(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const auto value = find<std::string>(name);
  if (!value) return 0;
  const auto* chosen = std::ranges::find(choices, *value);
  if (chosen == choices.end())
    fail("the attribute '{}' is '{}', expected one of {}", name, *value, join(choices, ", "));
  return static_cast<int>(chosen - choices.begin());
}

Strings Attributes::unread() const {
  Strings names;
  for (const Entry& entry : entries_) {
    if (!entry.read) names.push_back(entry.name);
  }
  return names;
}

}  // namespace tinfer
