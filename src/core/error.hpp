// Formatting and throwing. Any type with a `to_string` overload, and any vector or optional of one, can be formatted.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "tinfer/error.hpp"

namespace tinfer {

template <class... Args>
std::string format(std::string_view pattern, const Args&... args);

/// The items with `separator` between them.
template <class Range>
std::string join(const Range& items, std::string_view separator) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text.append(before).append(tinfer::format("{}", item));
    before = separator;
  }
  return text;
}

template <class T>
std::string to_string(const std::vector<T>& items) {
  return "[" + join(items, ",") + "]";
}

template <class T>
std::string to_string(const std::optional<T>& item) {
  return item ? tinfer::format("{}", *item) : "?";
}

namespace detail {

template <class T>
decltype(auto) formattable(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return T{value};
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return std::string_view(value);
  } else {
    return to_string(value);
  }
}

template <class... Args>
std::string format_plain(std::string_view pattern, const Args&... args) {
  return fmt::vformat(pattern, fmt::make_format_args(args...));
}

}  // namespace detail

template <class... Args>
[[gnu::cold]] std::string format(std::string_view pattern, const Args&... args) {
  return detail::format_plain(pattern, detail::formattable(args)...);
}

template <class... Args>
[[noreturn, gnu::cold]] void fail(ErrorCode code, std::string_view pattern, const Args&... args) {
  throw Error(code, tinfer::format(pattern, args...));
}

/// Reports a bad model or input. Callers further up add the node and the file.
template <class... Args>
[[noreturn, gnu::cold]] void fail(std::string_view pattern, const Args&... args) {
  fail(ErrorCode::invalid, pattern, args...);
}

template <class... Args>
void require(bool condition, std::string_view pattern, const Args&... args) {
  if (!condition) [[unlikely]]
    fail(ErrorCode::invalid, pattern, args...);
}

}  // namespace tinfer
