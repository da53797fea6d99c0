// Tensors that grow in place from run to run, as the keys and values of a decoder do.
#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/strided.hpp"
#include "tinfer/op/context.hpp"

namespace tinfer {

/// A cache is a float32 tensor with spare room along one axis, so its elements are not dense. It looks like any other
/// tensor, and only this class knows its strides: whatever is not a `CacheReader` must be given a `dense` copy.
/// Between runs it may stand for a tensor of half floats, whose dtype it then shows; its elements are still float32.
class Caches {
 public:
  /// For an evaluation in which every tensor is dense.
  static const Caches& none();

  bool empty() const { return blocks_.empty(); }
  bool holds(const Value& value) const { return value.is_tensor() && holds(value.tensor()); }
  bool holds(const Tensor& tensor) const { return find(tensor) != nullptr; }
  /// Of any tensor.
  Strides strides(const Tensor& tensor) const;
  Tensor dense(const Tensor& cache) const;

  /// A cache of `shape` that starts with `past` along `axis`. If that is a cache with enough room, nothing is copied.
  /// `past` stays valid.
  Tensor extended(const Tensor& past, int axis, const Shape& shape);

  /// What a Cast between float32 and half floats makes of a cache, without a copy.
  Tensor cast(const Tensor& cache, DType dtype);

  /// Forgets the caches that are not among `values`, and frees the room after those that are.
  void keep_only(std::span<const Value> values);

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    Shape capacity;
    int axis;
    int64_t used;         ///< The length of the longest cache in it.
    int64_t rounded = 0;  ///< The length that is known to hold only half floats.
  };

  const Block* find(const Tensor& tensor) const;
  std::shared_ptr<std::byte> take_memory(size_t bytes);
  void copy(const Tensor& source, std::byte* target, const Strides& target_strides) const;

  std::unordered_map<const std::byte*, Block> blocks_;
  std::shared_ptr<std::byte> slab_;  // What the caches that are made in one run are cut from.
  size_t slab_room_ = 0;
};

/// What an operator adds to `Op` in order to work on caches where they lie.
class CacheReader {
 public:
  /// An output that is an input with more elements after it, along an axis that counts from the end if negative.
  struct Extension {
    int input;
    int output;
    int64_t axis;
  };

  virtual ~CacheReader() = default;

  virtual bool takes_cache(int input) const = 0;
  virtual std::vector<Extension> extensions() const { return {}; }
  /// False if for these inputs the extensions would also change what they extend, and so must be made anew.
  virtual bool only_appends(const Context& /*c*/) const { return true; }

  /// As `Op::eval`. If the output of an extension is a cache, the elements of its input are already there.
  virtual void eval_with(Context& c, const Caches& caches) const = 0;
};

}  // namespace tinfer
