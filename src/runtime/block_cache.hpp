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

  /// The size of the blocks that no tensor uses.
  size_t free_bytes() const;

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    size_t bytes = 0;

    bool is_free() const { return memory.use_count() <= 1; }
  };

  std::vector<Block> blocks_;
};

}  // namespace tinfer
