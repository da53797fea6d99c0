#include "graph/caches.hpp"

#include <algorithm>
#include <cstring>

#include "core/convert.hpp"
#include "core/memory.hpp"
#include "core/memory_budget.hpp"

namespace tinfer {
namespace {

/// Growing by half makes the cost of copying constant for each position. A short cache gets this many more.
constexpr int64_t kMinSpareRoom = 16;
/// Caches between these sizes share slabs, because they are read faster from huge pages and are too small for their
/// own.
constexpr size_t kMinSharingBytes = size_t{128} << 10;
constexpr size_t kMaxSharingBytes = size_t{1} << 20;
constexpr size_t kSlabBytes = 4 * kMaxSharingBytes;

void round_to(DType half, float* values, int64_t count) {
  constexpr int64_t kAtOnce = 1024;
  alignas(kAlignment) std::byte narrow[2 * kAtOnce];
  for (int64_t first = 0; first < count; first += kAtOnce) {
    auto* const wide = reinterpret_cast<std::byte*>(values + first);
    convert(DType::float32, wide, half, narrow, std::min(kAtOnce, count - first));
    convert(half, narrow, DType::float32, wide, std::min(kAtOnce, count - first));
  }
}

}  // namespace

const Caches& Caches::none() {
  static const Caches kNone;
  return kNone;
}

const Caches::Block* Caches::find(const Tensor& tensor) const {
  const auto entry = blocks_.find(tensor.raw());
  return entry == blocks_.end() ? nullptr : &entry->second;
}

Strides Caches::strides(const Tensor& tensor) const {
  const Block* block = find(tensor);
  return dense_strides(block != nullptr ? block->capacity : tensor.shape());
}

void Caches::copy(const Tensor& source, std::byte* target, const Strides& target_strides) const {
  const StridedWalk walk(source.shape(), {strides(source), target_strides});
  const auto* from = reinterpret_cast<const float*>(source.raw());
  auto* to = reinterpret_cast<float*>(target);
  const int64_t from_step = walk.inner_stride(0);
  const int64_t to_step = walk.inner_stride(1);
  walk.for_each_run([&](const StridedWalk::Run& run) {
    if (from_step == 1 && to_step == 1) {
      std::memcpy(to + run.offsets[1], from + run.offsets[0], run.count * sizeof(float));
      return;
    }
    for (int64_t i = 0; i < run.count; ++i) to[run.offsets[1] + i * to_step] = from[run.offsets[0] + i * from_step];
  });
}

Tensor Caches::dense(const Tensor& cache) const {
  Tensor result(DType::float32, cache.shape());
  copy(cache, result.raw(), dense_strides(cache.shape()));
  return result.cast(cache.dtype());
}

// The rounding waits for the cast back in the next run, since this run may still read the cache as it was.
Tensor Caches::cast(const Tensor& cache, DType dtype) {
  Block& block = blocks_.at(cache.raw());
  const int64_t length = cache.shape()[block.axis];
  if (dtype == DType::float32 && block.rounded < length) {
    const Shape& capacity = block.capacity;
    const int64_t width = capacity.product(block.axis + 1, capacity.rank());
    auto* const data = reinterpret_cast<float*>(block.memory.get());
    for (int64_t line = 0; line < capacity.product(0, block.axis); ++line) {
      round_to(cache.dtype(), data + (line * capacity[block.axis] + block.rounded) * width,
               (length - block.rounded) * width);
    }
    block.rounded = length;
  }
  return Tensor::view(dtype, cache.shape(), block.memory.get(), block.memory);
}

std::shared_ptr<std::byte> Caches::take_memory(size_t bytes) {
  if (bytes < kMinSharingBytes || bytes >= kMaxSharingBytes || MemoryBudget::is_capped())
    return allocate_lasting(bytes);
  if (bytes > slab_room_) {
    slab_ = allocate_lasting(kSlabBytes);
    slab_room_ = kSlabBytes;
  }
  slab_room_ = (slab_room_ - bytes) / kAlignment * kAlignment;
  return {slab_, slab_.get() + slab_room_};
}

Tensor Caches::extended(const Tensor& past, int axis, const Shape& shape) {
  const int64_t length = shape[axis];
  auto entry = blocks_.find(past.raw());
  const auto has_room = [&](const Block& block) {
    return block.axis == axis && block.used == past.shape()[axis] && length <= block.capacity[axis];
  };
  if (entry == blocks_.end() || !has_room(entry->second)) {
    Block block{.capacity = shape, .axis = axis};
    block.capacity[axis] += length / 2 + kMinSpareRoom;
    block.memory = take_memory(Tensor::view(DType::float32, block.capacity, nullptr).bytes());
    copy(past, block.memory.get(), dense_strides(block.capacity));
    entry = blocks_.emplace(block.memory.get(), block).first;
  }
  Block& block = entry->second;
  block.used = length;
  block.rounded = std::min(block.rounded, past.shape()[axis]);
  return Tensor::view(DType::float32, shape, block.memory.get(), block.memory);
}

void Caches::keep_only(std::span<const Value> values) {
  slab_.reset();
  slab_room_ = 0;
  for (auto& [address, block] : blocks_) block.used = -1;
  for (const Value& value : values) {
    if (!holds(value)) continue;
    Block& block = blocks_.at(value.tensor().raw());
    block.used = std::max(block.used, value.tensor().shape()[block.axis]);
  }
  std::erase_if(blocks_, [](const auto& entry) { return entry.second.used < 0; });
}

}  // namespace tinfer
