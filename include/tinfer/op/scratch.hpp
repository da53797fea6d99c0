// The bump allocator that kernels take their temporaries from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "tinfer/export.h"

namespace tinfer {

/// Temporary memory for one thread. It stops allocating once it has grown to the largest need.
class TINFER_API Scratch {
 public:
  /// Gives back, at the end of a scope, all that was taken within it.
  class Frame {
   public:
    explicit Frame(Scratch& scratch) : scratch_(scratch), used_(scratch.used_) {}
    Frame(const Frame&) = delete;
    Frame& operator=(const Frame&) = delete;
    ~Frame() { scratch_.rewind(used_); }

   private:
    Scratch& scratch_;
    size_t used_;
  };

  /// Room for `count` uninitialised elements, valid until the enclosing Frame ends.
  template <class T>
  T* take(int64_t count) {
    return reinterpret_cast<T*>(take_bytes(static_cast<size_t>(count) * sizeof(T)));
  }

 private:
  std::byte* take_bytes(size_t bytes);
  void rewind(size_t used);

  std::shared_ptr<std::byte> block_;
  size_t capacity_ = 0;
  size_t used_ = 0;
  std::vector<std::shared_ptr<std::byte>> outgrown_;  // Earlier blocks, which open frames still point into.
};

}  // namespace tinfer
