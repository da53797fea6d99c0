// The floating-point control state of a thread: rounding, and the treatment of denormals.
#pragma once

#include <cstdint>

namespace tinfer {

#if defined(__x86_64__)

using FloatMode = uint32_t;
inline constexpr FloatMode kFlushDenormalBits = 0x8040;  // Flush results to zero, and read operands as zero.

inline FloatMode float_mode() { return __builtin_ia32_stmxcsr(); }
inline void set_float_mode(FloatMode mode) { __builtin_ia32_ldmxcsr(mode); }

#elif defined(__aarch64__)

using FloatMode = uint64_t;
inline constexpr FloatMode kFlushDenormalBits = FloatMode{1} << 24;

inline FloatMode float_mode() {
  FloatMode mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void set_float_mode(FloatMode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }

#else

using FloatMode = uint32_t;
inline constexpr FloatMode kFlushDenormalBits = 0;

inline FloatMode float_mode() { return 0; }
inline void set_float_mode(FloatMode) {}

#endif

/// Treats denormals as zero on this thread until the end of the scope. Many CPUs are far slower on them.
class FlushDenormals {
 public:
  FlushDenormals() { set_float_mode(saved_ | kFlushDenormalBits); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { set_float_mode(saved_); }

 private:
  FloatMode saved_ = float_mode();
};

}  // namespace tinfer
