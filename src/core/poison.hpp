// Tells AddressSanitizer which parts of a shared block are in use. In any other build, this does nothing.
#pragma once

#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace tinfer {

#ifdef __SANITIZE_ADDRESS__
inline constexpr bool kPoisonsMemory = true;
/// Any access to these bytes is reported, until they are unpoisoned.
inline void poison(const void* start, size_t bytes) { __asan_poison_memory_region(start, bytes); }
inline void unpoison(const void* start, size_t bytes) { __asan_unpoison_memory_region(start, bytes); }
#else
inline constexpr bool kPoisonsMemory = false;
inline void poison(const void* /*start*/, size_t /*bytes*/) {}
inline void unpoison(const void* /*start*/, size_t /*bytes*/) {}
#endif

}  // namespace tinfer
