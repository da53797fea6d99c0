#include "kernels/target.hpp"

#include <algorithm>
#include <cstdlib>

namespace tinfer::kernels {
namespace {

Target target_of_cpu() {
#ifdef __x86_64__
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  if (avx2) return avx512 ? Target::avx512 : Target::avx2;
#endif
  return Target::baseline;
}

}  // namespace

std::string_view to_string(Target target) {
  constexpr std::string_view kNames[] = {"baseline", "avx2", "avx512"};
  return kNames[static_cast<int>(target)];
}

Target best_target() {
  const char* cap = std::getenv("TINFER_KERNELS");
  for (const Target target : {Target::baseline, Target::avx2}) {
    if (cap != nullptr && to_string(target) == cap) return std::min(target, target_of_cpu());
  }
  return target_of_cpu();
}

bool has_separate_adders() {
#ifdef __x86_64__
  // Cores before Zen 3 have them, but cannot start enough instructions in a cycle to feed them too.
  return __builtin_cpu_is("amd") && !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h");
#else
  return false;
#endif
}

Target active_target = best_target();

}  // namespace tinfer::kernels
