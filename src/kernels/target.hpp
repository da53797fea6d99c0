// Which of the instruction sets that the kernels are compiled for is used.
//
// Highway's own dispatch is avoided because it needs its shared library, which times the clock for milliseconds
// whenever a process starts. Only its headers are used.
#pragma once

#include <cstdint>
#include <string_view>

namespace tinfer::kernels {

/// Each includes those before it. The baseline is what the compiler may assume, such as NEON on Arm.
enum class Target : uint8_t { baseline, avx2, avx512 };

std::string_view to_string(Target target);

/// The best one that this CPU has.
Target best_target();

/// Whether the cores can add vectors without taking a turn from their multipliers.
bool has_separate_adders();

/// The one in use. Tests lower it; weights that were packed under one target cannot be used under another.
extern Target active_target;

template <class Function>
Function* choose_for_target(Function* baseline, decltype(baseline) avx2, decltype(baseline) avx512) {
  if (avx512 && active_target >= Target::avx512) return avx512;
  return avx2 && active_target >= Target::avx2 ? avx2 : baseline;
}

}  // namespace tinfer::kernels

/// The version of a per-target function for this CPU.
#define TINFER_DISPATCH(name) \
  ::tinfer::kernels::choose_for_target(&HWY_STATIC_DISPATCH(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_AVX3(name))
