#pragma once

#include <cstdint>
#include <vector>

#include "tinfer/op/attributes.hpp"
#include "tinfer/op/thread_pool.hpp"

namespace tinfer {

/// Finds strings or numbers in a list of keys. Of equal keys the last counts, and NaN equals NaN.
class KeyIndex {
 public:
  explicit KeyIndex(const Tensor& keys);

  const Tensor& keys() const { return keys_; }
  int64_t size() const { return keys_.size(); }

  /// The position of each element of `x` among the keys, or `size()` if it is none. Numbers are cast to the keys' type.
  std::vector<uint32_t> find(const Tensor& x, ThreadPool& pool) const;

 private:
  Tensor keys_;
  Tensor comparable_;
  std::vector<uint32_t> slots_;  // A hash table of positions, with open addressing.
};

/// The one of two attributes that is given: a list of strings, or one of integers.
Tensor strings_or_ints(const Attributes& attributes, std::string_view strings, std::string_view ints);

}  // namespace tinfer
