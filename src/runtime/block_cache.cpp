#include "runtime/block_cache.hpp"

#include <algorithm>
#include <atomic>

#include "core/limits.hpp"
#include "core/memory.hpp"
#include "core/memory_budget.hpp"
#include "core/poison.hpp"

namespace tinfer {
namespace {

constexpr size_t kMinCachedBytes = size_t{32} << 10;
constexpr size_t kMaxBlocks = 512;

}  // namespace

Tensor BlockCache::make_tensor(DType dtype, const Shape& shape) {
  const size_t bytes = Tensor::view(dtype, shape, nullptr).bytes();
  if (bytes < kMinCachedBytes || bytes > value_of(&Limits::tensor_bytes) || dtype == DType::string ||
      MemoryBudget::is_capped()) {
    return {dtype, shape};
  }

  auto block = std::ranges::find_if(
      blocks_, [&](const Block& item) { return item.is_free() && item.bytes >= bytes && item.bytes / 2 <= bytes; });
  if (block == blocks_.end()) {
    // The shapes have changed, or the caller keeps its outputs: neither must make the cache grow for ever.
    const auto stale = std::ranges::find_if(blocks_, [&](const Block& item) { return is_stale(item); });
    // An output that grows with each run, as a decoder's cache does, then fits its block for many runs.
    const bool outgrown = stale != blocks_.end() && stale->bytes < bytes;
    const size_t room = outgrown ? std::min(bytes + bytes / 4, kMaxAllocation) : bytes;
    if (stale != blocks_.end() || blocks_.size() == kMaxBlocks) {
      blocks_.erase(stale != blocks_.end() ? stale : blocks_.begin());
    }
    block = blocks_.insert(blocks_.end(), {.memory = allocate(room), .bytes = room});
  }
  block->last_run = run_;
  // The last reader may have been on another thread.
  std::atomic_thread_fence(std::memory_order_acquire);
  poison(block->memory.get(), block->bytes);
  unpoison(block->memory.get(), bytes);
  // The tensor's owner is an object of its own, so that the tensor can tell when nothing else shares it.
  return Tensor::view(dtype, shape, block->memory.get(), std::make_shared<Block>(*block));
}

size_t BlockCache::free_bytes() const {
  size_t total = 0;
  for (const Block& block : blocks_) total += block.is_free() ? block.bytes : 0;
  return total;
}

}  // namespace tinfer
