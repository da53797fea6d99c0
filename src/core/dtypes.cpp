#include "tinfer/op/dtypes.hpp"

#include <array>

#include "core/error.hpp"

namespace tinfer {
namespace {

struct Description {
  std::string_view name;
  int bits;
};

constexpr std::array<Description, static_cast<size_t>(kLastDType) + 1> kDescriptions{{
    {"undefined", 0},
    {"float32", 32},
    {"uint8", 8},
    {"int8", 8},
    {"uint16", 16},
    {"int16", 16},
    {"int32", 32},
    {"int64", 64},
    {"string", 8 * sizeof(std::string)},
    {"bool", 8},
    {"float16", 16},
    {"float64", 64},
    {"uint32", 32},
    {"uint64", 64},
    {"complex64", 64},
    {"complex128", 128},
    {"bfloat16", 16},
    {"float8_e4m3fn", 8},
    {"float8_e4m3fnuz", 8},
    {"float8_e5m2", 8},
    {"float8_e5m2fnuz", 8},
    {"uint4", 4},
    {"int4", 4},
    {"float4_e2m1fn", 4},
    {"float8_e8m0fnu", 8},
    {"uint2", 2},
    {"int2", 2},
    {"float6_e2m3fn", 6},
    {"float6_e3m2fn", 6},
}};

}  // namespace

void fail_without_kernel(DType dtype) { fail(ErrorCode::unsupported, "there is no kernel for {}", dtype); }

int bits_of(DType dtype) { return kDescriptions[static_cast<size_t>(dtype)].bits; }

size_t size_of(DType dtype) { return static_cast<size_t>(bits_of(dtype) + 7) / 8; }

std::string_view to_string(DType dtype) { return kDescriptions[static_cast<size_t>(dtype)].name; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (size_t number = 1; number < kDescriptions.size(); ++number) {
    if (kDescriptions[number].name == name) return static_cast<DType>(number);
  }
  return std::nullopt;
}

std::string to_string(DTypeSet dtypes) {
  std::vector<std::string_view> names;
  for (size_t number = 1; number < kDescriptions.size(); ++number) {
    if (dtypes.contains(static_cast<DType>(number))) names.push_back(kDescriptions[number].name);
  }
  return join(names, ", ");
}

}  // namespace tinfer
