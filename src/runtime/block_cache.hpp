#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "tinfer/tensor.hpp"

namespace tinfer {

/// Reuses the memory of large outputs once the caller has let go of them. The C allocator would hand it back to the
/// system, and touching fresh pages costs more than most operators do.
class BlockCache {
 public:
  Tensor make_tensor(DType dtype, const Shape& shape);

  void start_run() { ++run_; }

  /// The size of the blocks that no tensor uses.
  size_t free_bytes() const;

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    size_t bytes = 0;
    int64_t last_run = 0;

    bool is_free() const { return memory.use_count() <= 1; }
  };

  /// A block that is free for now is still wanted if the run before this one used it.
  bool is_stale(const Block& block) const { return block.is_free() && block.last_run + 1 < run_; }

  std::vector<Block> blocks_;
  int64_t run_ = 0;
};

}  // namespace tinfer
