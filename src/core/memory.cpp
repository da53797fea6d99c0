#include "core/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <utility>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/memory_budget.hpp"
#include "core/poison.hpp"
#include "tinfer/op/scratch.hpp"

namespace tinfer {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kPage = 4096;

size_t align_up(size_t bytes, size_t multiple) { return (bytes + multiple - 1) / multiple * multiple; }

void check_allocation(size_t bytes) {
  if (bytes > kMaxAllocation) fail(ErrorCode::limit, "{} bytes is over the limit of {}", bytes, kMaxAllocation);
}

/// Otherwise the room for alignment would hide small overruns from AddressSanitizer.
void poison_margins(const void* block, size_t block_bytes, const void* start, size_t bytes) {
  const size_t before = static_cast<const std::byte*>(start) - static_cast<const std::byte*>(block);
  poison(block, before);
  poison(static_cast<const std::byte*>(start) + bytes, block_bytes - before - bytes);
}

std::shared_ptr<std::byte> map_huge_pages(size_t bytes) {
  // The kernel gives a huge page only to an aligned range, so map a spare one to align within.
  const size_t mapped = align_up(bytes, kPage) + kHugePage;
  auto charge = std::make_shared<MemoryCharge>(bytes);
  void* base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) fail(ErrorCode::limit, "out of memory: could not allocate {} bytes", bytes);
  void* start = base;
  size_t room = mapped;
  std::align(kHugePage, bytes, start, room);
#ifdef MADV_HUGEPAGE
  madvise(start, bytes, MADV_HUGEPAGE);
#endif
  poison_margins(base, mapped, start, bytes);
  return {static_cast<std::byte*>(start), [base, mapped, charge = std::move(charge)](std::byte*) {
            unpoison(base, mapped);
            munmap(base, mapped);
          }};
}

/// Counts what it gives against the limit on memory.
template <class T>
struct CountingAllocator {
  using value_type = T;

  CountingAllocator() = default;
  template <class Other>
  explicit(false) CountingAllocator(const CountingAllocator<Other>&) {}
  bool operator==(const CountingAllocator&) const = default;

  T* allocate(size_t count) {
    take_memory(count * sizeof(T));
    try {
      return std::allocator<T>().allocate(count);
    } catch (const std::bad_alloc&) {
      return_memory(count * sizeof(T));
      throw;
    }
  }

  void deallocate(T* items, size_t count) {
    std::allocator<T>().deallocate(items, count);
    return_memory(count * sizeof(T));
  }
};

std::shared_ptr<std::byte> allocate_aligned(size_t bytes) {
  auto block = std::allocate_shared_for_overwrite<std::byte[]>(CountingAllocator<std::byte>(), bytes + kAlignment);
  void* start = block.get();
  size_t room = bytes + kAlignment;
  std::align(kAlignment, bytes, start, room);
  poison_margins(block.get(), bytes + kAlignment, start, bytes);
  return {std::move(block), static_cast<std::byte*>(start)};
}

std::shared_ptr<std::byte> allocate_charged(size_t bytes, MemoryBudget::Use use, bool in_huge_pages) {
  check_allocation(bytes);
  MemoryBudget* budget = MemoryBudget::current();
  std::shared_ptr<void> receipt = budget != nullptr ? budget->charge(bytes + kAlignment, use) : nullptr;
  std::shared_ptr<std::byte> block = in_huge_pages ? map_huge_pages(bytes) : allocate_aligned(bytes);
  if (!receipt) return block;
  return {std::make_shared<std::pair<decltype(block), decltype(receipt)>>(block, std::move(receipt)), block.get()};
}

}  // namespace

std::shared_ptr<std::byte> allocate(size_t bytes) {
  // The C allocator recycles smaller blocks, which is faster than touching new pages of any size.
  return allocate_charged(bytes, MemoryBudget::Use::passing, bytes >= 8 * kHugePage);
}

std::shared_ptr<std::byte> allocate_lasting(size_t bytes) {
  // A last huge page must be half used to be worth its memory.
  if (bytes % kHugePage >= kHugePage / 2 && !MemoryBudget::is_capped()) bytes = align_up(bytes, kHugePage);
  return allocate_charged(bytes, MemoryBudget::Use::lasting, bytes >= kHugePage / 2);
}

std::byte* Scratch::take_bytes(size_t bytes) {
  check_allocation(bytes);
  const size_t start = used_;
  const size_t end = start + align_up(bytes, kAlignment);
  // Even room for no elements is not null, since callers add offsets to it.
  if (end > capacity_ || !block_) {
    const size_t capacity = MemoryBudget::is_capped() ? end + end / 8 : std::max(end, 2 * capacity_);
    if (start > 0) outgrown_.push_back(block_);
    capacity_ = 0;
    block_.reset();
    block_ = allocate_lasting(capacity);
    capacity_ = capacity;
    poison(block_.get(), capacity);
  }
  unpoison(block_.get() + start, bytes);
  used_ = end;
  return block_.get() + start;
}

void Scratch::rewind(size_t used) {
  if (block_) poison(block_.get() + used, used_ - used);
  used_ = used;
  if (used == 0) outgrown_.clear();
}

}  // namespace tinfer
