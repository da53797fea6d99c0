#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "core/vectorized.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

/// Gaussian elimination with partial pivoting, which overwrites the matrix.
template <class T>
double eliminate(T* matrix, int64_t size) {
  double determinant = 1;
  for (int64_t step = 0; step < size; ++step) {
    // What is left to do is the square from here on.
    T* corner = matrix + step * (size + 1);
    const int64_t left = size - step;
    T* pivot = corner;
    for (int64_t row = 1; row < left; ++row) {
      if (std::abs(corner[row * size]) > std::abs(*pivot) || std::isnan(corner[row * size]))
        pivot = corner + row * size;
    }
    if (pivot != corner) std::swap_ranges(corner, corner + left, pivot);
    determinant *= pivot == corner ? *corner : -*corner;
    if (*corner == 0) continue;
    for (int64_t row = 1; row < left; ++row) {
      T* target = corner + row * size;
      const T factor = *target / *corner;
      // Whole vectors are faster, and the columns that this adds are not read again.
      const int64_t first = std::max(left - round_up(left - 1, 8), -step);
      for (int64_t column = first; column < left; ++column) target[column] -= factor * corner[column];
    }
  }
  return determinant;
}

class Det final : public WideningOp {
 public:
  std::string_view name() const override { return "Det"; }

  void rules(Rules& r) const override {
    const Term x = r.inputs<1>()[0];
    const Term y = r.output();
    r.one_of(x.dtype, kFloats);
    r.equal(y.dtype, x.dtype);
    r.at_least(x.rank, 2);
    r.equal(y.rank, x.rank - 2);
    r.given(y.rank, [&](int rank) {
      r.equal(x.shape[-2], x.shape[-1]);
      for (int axis = 0; axis < rank; ++axis) r.equal(y.shape[axis], x.shape[axis]);
    });
  }

 private:
  void compute(Context& c) const override {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    const int64_t size = x.shape()[-1];
    dispatch_float(x.dtype(), [&]<class T>() {
      c.pool().for_ranges(y.size(), size * size * size, [&](int64_t begin, int64_t end, Scratch& scratch) {
        auto* matrix = scratch.take<T>(size * size);
        for (int64_t index = begin; index < end; ++index) {
          std::copy_n(x.data<T>() + index * size * size, size * size, matrix);
          y.data<T>()[index] = static_cast<T>(vectorized([=] { return eliminate(matrix, size); }));
        }
      });
    });
  }
};

}  // namespace

void register_determinant(Registry& registry) { registry.add<Det>("Det"); }

}  // namespace tinfer
