#pragma once

namespace tinfer {

/// Goes between two polls of a value that another thread will write.
inline void relax_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace tinfer
