// Results for programs to read, on stdout.
#pragma once

#include <cstdio>
#include <nlohmann/json.hpp>

namespace tinfer::cli {

/// Keeps its keys in the order in which they were added.
using Json = nlohmann::ordered_json;

/// ASCII only, so a model's text cannot act on a terminal. Bytes that are not UTF-8 become U+FFFD.
inline std::string json_text(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

inline void print_json(const Json& json) { std::puts(json_text(json).c_str()); }

}  // namespace tinfer::cli
