#include "runtime/arena_layout.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/memory.hpp"

namespace tinfer {
namespace {

size_t padded_size(size_t bytes) { return (bytes / kAlignment + 1) * kAlignment; }

}  // namespace

size_t ArenaLayout::take(size_t bytes) {
  if (top_ > kMaxAllocation) {
    fail(ErrorCode::limit, "these inputs need more than the limit of {} bytes of working memory", kMaxAllocation);
  }
  bytes = padded_size(bytes);
  const auto gap = gaps_by_size_.lower_bound({bytes, 0});
  if (gap == gaps_by_size_.end()) {
    size_ = std::max(size_, top_ + bytes);
    return std::exchange(top_, top_ + bytes);
  }
  const auto [room, offset] = *gap;
  remove_gap(offset, room);
  if (room > bytes) add_gap(offset + bytes, room - bytes);
  return offset;
}

void ArenaLayout::give_back(size_t offset, size_t bytes) {
  size_t end = offset + padded_size(bytes);
  if (const auto next = gaps_.find(end); next != gaps_.end()) {
    const size_t room = next->second;
    remove_gap(end, room);
    end += room;
  }
  if (const auto next = gaps_.lower_bound(offset); next != gaps_.begin()) {
    const auto [start, room] = *std::prev(next);
    if (start + room == offset) {
      remove_gap(start, room);
      offset = start;
    }
  }
  if (end == top_) {
    top_ = offset;
  } else {
    add_gap(offset, end - offset);
  }
}

void ArenaLayout::add_gap(size_t offset, size_t bytes) {
  gaps_.emplace(offset, bytes);
  gaps_by_size_.emplace(bytes, offset);
}

void ArenaLayout::remove_gap(size_t offset, size_t bytes) {
  gaps_.erase(offset);
  gaps_by_size_.erase({bytes, offset});
}

}  // namespace tinfer
