#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <utility>

namespace tinfer {

/// Chooses offsets in one block for buffers that come and go. Taking the tightest gap keeps the block, and so the
/// cache footprint of a run, small.
class ArenaLayout {
 public:
  size_t take(size_t bytes);
  void give_back(size_t offset, size_t bytes);

  /// The size that the block needs.
  size_t size() const { return size_; }

 private:
  void add_gap(size_t offset, size_t bytes);
  void remove_gap(size_t offset, size_t bytes);

  std::map<size_t, size_t> gaps_;                     // Offset to size.
  std::set<std::pair<size_t, size_t>> gaps_by_size_;  // Size and offset.
  size_t top_ = 0;                                    // All from here up is free.
  size_t size_ = 0;
};

}  // namespace tinfer
