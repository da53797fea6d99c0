// What a model or a file may ask of the process. The defaults are above what real models need.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "tinfer/export.h"

namespace tinfer {

/// Past one of these, a call fails with `ErrorCode::limit`. `limit_table` says what each one counts.
struct Limits {
  uint64_t rank = 16;
  uint64_t tensor_bytes = uint64_t{32} << 30;
  uint64_t memory_bytes = 0;  ///< 0 is nine tenths of what the machine, or the process's control group, has.
  uint64_t nesting = 64;
  uint64_t expanded_nodes = 500'000;
  uint64_t expression_size = 512;  ///< A longer expression is not an error: the size is then left to the run.
  uint64_t folded_bytes = uint64_t{1} << 30;
  uint64_t folded_work = uint64_t{32} << 30;
  uint64_t decompressed_bytes = uint64_t{16} << 30;
  uint64_t image_pixels = uint64_t{1} << 28;
};

struct LimitInfo {
  const char* name;  ///< The member's, which the command, C and Python use too.
  uint64_t Limits::* member;
  uint64_t most;  ///< The highest that it can be set.
  const char* meaning;
};

TINFER_API std::span<const LimitInfo> limit_table();
/// Fails with `ErrorCode::usage` if there is none of that name.
TINFER_API const LimitInfo& find_limit(std::string_view name);

/// The limits belong to the process. Any thread may read or set them; a change holds for all that is checked after it.
TINFER_API Limits limits();
TINFER_API void set_limits(const Limits& limits);
TINFER_API void set_limit(std::string_view name, uint64_t value);

}  // namespace tinfer
