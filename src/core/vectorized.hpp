// Wider vectors for plain loops, in code that is not worth a kernel for each target.
#pragma once

namespace tinfer {

#if defined(__x86_64__)
namespace detail {

template <class Loop>
[[gnu::target("avx2"), gnu::flatten]] auto call_with_avx2(Loop loop) {
  return loop();
}

}  // namespace detail
#endif

/// Calls `loop`, compiled once more for AVX2 if the CPU has that. The results are the same. It must capture by value,
/// or any store might change its bounds and it would not vectorise.
template <class Loop>
auto vectorized(Loop loop) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return detail::call_with_avx2(loop);
#endif
  return loop();
}

}  // namespace tinfer
