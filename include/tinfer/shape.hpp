#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "tinfer/export.h"

namespace tinfer {

/// The most axes that a tensor can have.
inline constexpr int kMaxRank = 16;

/// The sizes of a tensor's axes. It is stored inline, so making or copying one never allocates.
class TINFER_API Shape {
 public:
  using value_type = int64_t;

  Shape() = default;
  Shape(std::span<const int64_t> dims) {
    for (const int64_t dim : dims) push_back(dim);
  }
  Shape(std::initializer_list<int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  Shape(const std::vector<int64_t>& dims) : Shape(std::span(dims)) {}

  int rank() const { return rank_; }
  size_t size() const { return static_cast<size_t>(rank_); }
  bool empty() const { return rank_ == 0; }

  /// A negative axis counts from the end.
  int64_t operator[](int64_t axis) const { return dims_[axis < 0 ? axis + rank_ : axis]; }
  int64_t& operator[](int64_t axis) { return dims_[axis < 0 ? axis + rank_ : axis]; }

  const int64_t* data() const { return dims_.data(); }
  const int64_t* begin() const { return dims_.data(); }
  const int64_t* end() const { return dims_.data() + rank_; }
  int64_t* begin() { return dims_.data(); }
  int64_t* end() { return dims_.data() + rank_; }

  /// Appends an axis. Throws past `kMaxRank`.
  void push_back(int64_t dim);

  /// The axes from `first` up to, but not including, `last`.
  Shape slice(int first, int last) const { return std::span(begin() + first, begin() + last); }

  /// The product of the sizes from `first` up to, but not including, `last`.
  int64_t product(int first, int last) const {
    int64_t result = 1;
    for (int axis = first; axis < last; ++axis) result *= dims_[axis];
    return result;
  }
  int64_t product() const { return product(0, rank_); }

  friend bool operator==(const Shape& a, const Shape& b) { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }

 private:
  std::array<int64_t, kMaxRank> dims_{};
  int rank_ = 0;
};

/// The shape as "[1,3,224,224]".
TINFER_API std::string to_string(const Shape& shape);

}  // namespace tinfer
