#include "core/minifloat.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace tinfer {
namespace {

constexpr Minifloat kFloat16{5, 10, 15, Minifloat::Specials::ieee};

#if defined(__x86_64__)
// These convert whole groups of eight, and return how many elements that was.

[[gnu::target("avx,f16c")]] int64_t decode_with_f16c(const uint16_t* codes, float* values, int64_t count) {
  for (int64_t i = 0; i + 8 <= count; i += 8) {
    _mm256_storeu_ps(values + i, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(codes + i))));
  }
  return count / 8 * 8;
}

[[gnu::target("avx,f16c")]] int64_t encode_with_f16c(const float* values, uint16_t* codes, int64_t count) {
  for (int64_t i = 0; i + 8 <= count; i += 8) {
    const __m128i group = _mm256_cvtps_ph(_mm256_loadu_ps(values + i), _MM_FROUND_TO_NEAREST_INT);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(codes + i), group);
  }
  return count / 8 * 8;
}

bool has_f16c() { return __builtin_cpu_supports("avx2"); }  // No CPU has the one without the other.
#endif

}  // namespace

void decode_float16(const uint16_t* codes, float* values, int64_t count) {
  int64_t i = 0;
#if defined(__x86_64__)
  if (has_f16c()) i = decode_with_f16c(codes, values, count);
#endif
  for (; i < count; ++i) values[i] = kFloat16.decode(codes[i]);
}

void encode_float16(const float* values, uint16_t* codes, int64_t count) {
  int64_t i = 0;
#if defined(__x86_64__)
  if (has_f16c()) i = encode_with_f16c(values, codes, count);
#endif
  for (; i < count; ++i) codes[i] = static_cast<uint16_t>(kFloat16.encode(values[i], false));
}

}  // namespace tinfer
