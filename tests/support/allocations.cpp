#include "support/allocations.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>

void* operator new(size_t bytes) {
  if (++tinfer::testing::allocation_count == tinfer::testing::failing_allocation) throw std::bad_alloc();
  if (void* memory = std::malloc(std::max<size_t>(bytes, 1))) return memory;
  throw std::bad_alloc();
}
// AddressSanitizer would supply this one, and then object to `free`.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept try {
  return operator new(bytes);
} catch (const std::bad_alloc&) {
  return nullptr;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
