#include "ops/linear/matmul.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "kernels/gemm.hpp"
#include "kernels/gemm_double.hpp"
#include "ops/families.hpp"
#include "ops/linear/matrix_stack.hpp"

namespace tinfer {
namespace {

constexpr DTypeSet kMatMulTypes = kFloats | DTypeSet{DType::int32, DType::int64, DType::uint32, DType::uint64};

/// A dense row-major copy of a matrix that is stored column by column.
template <class T>
const T* transposed_copy(const T* from, int64_t rows, int64_t columns, Scratch& scratch) {
  constexpr int64_t kColumnsAtOnce = 16;
  T* copy = scratch.take<T>(rows * columns);
  for (int64_t first = 0; first < columns; first += kColumnsAtOnce) {
    const int64_t end = std::min(first + kColumnsAtOnce, columns);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = first; column < end; ++column) copy[row * columns + column] = from[column * rows + row];
    }
  }
  return copy;
}

/// The definition. It sums in blocks, which keeps rounding errors small over a great depth.
template <class T>
void multiply_row(const T* a, const T* b, T* c, int64_t depth, int64_t columns, T* __restrict block_sums) {
  constexpr int64_t kBlockDepth = 512;
  std::fill_n(c, columns, T{0});
  for (int64_t first = 0; first < depth; first += kBlockDepth) {
    std::fill_n(block_sums, columns, T{0});
    for (int64_t k = first; k < std::min(first + kBlockDepth, depth); ++k) {
      for (int64_t column = 0; column < columns; ++column) block_sums[column] += a[k] * b[k * columns + column];
    }
    for (int64_t column = 0; column < columns; ++column) c[column] += block_sums[column];
  }
}

/// The matrix products of one evaluation.
class MatrixProducts {
 public:
  MatrixProducts(Context& c, const MatMul::Settings& settings)
      : c_(c), a_(c.input(0), !settings.transpose_a), b_(c.input(1), settings.transpose_b) {
    batch_ = c.output().shape().slice(0, std::max(a_.batch.rank(), b_.batch.rank()));
    if (b_.batch.product() == 1 && a_.depth_stride == 1) {
      // Matrices that share their right operand make one tall one.
      a_.free *= batch_.product();
      a_.batch = b_.batch = batch_ = Shape();
    }
  }

  template <class T>
  void compute_plainly() const {
    for_each<T>([&](const T* a, const T* b, T* result, Scratch& shared) {
      const int64_t depth = a_.depth;
      const int64_t columns = b_.free;
      if (b_.free_stride != 1) b = transposed_copy(b, depth, columns, shared);
      c_.pool().for_ranges(a_.free, depth * columns, [&](int64_t begin, int64_t end, Scratch& scratch) {
        T* block_sums = scratch.take<T>(columns);
        for (int64_t row = begin; row < end; ++row) {
          multiply_row(a + row * depth, b, result + row * columns, depth, columns, block_sums);
        }
      });
    });
  }

  void compute_by_gemm() const {
    for_each<float>([&](const float* a, const float* b, float* result, Scratch& scratch) {
      const kernels::StridedMatrix right{.data = b,
                                         .depth = b_.depth,
                                         .columns = b_.free,
                                         .depth_stride = b_.depth_stride,
                                         .column_stride = b_.free_stride};
      float* packed = scratch.take<float>(kernels::packed_size(b_.depth, b_.free));
      kernels::gemm({.rows = a_.free,
                     .a = {.data = a, .stride = a_.depth},
                     .b = kernels::pack_matrix(right, packed, c_.pool()),
                     .c = result,
                     .c_stride = b_.free},
                    c_.pool());
    });
  }

  void compute_by_double_gemm() const {
    for_each<double>([&](const double* a, const double* b, double* result, Scratch&) {
      kernels::gemm(kernels::DoubleGemm{.rows = a_.free,
                                        .depth = a_.depth,
                                        .columns = b_.free,
                                        .a = a,
                                        .b = b,
                                        .b_depth_stride = b_.depth_stride,
                                        .b_column_stride = b_.free_stride,
                                        .c = result},
                    c_.pool());
    });
  }

 private:
  /// Calls `multiply` for each product, with a row-major left operand. Many products are shared among the threads;
  /// a few are left to share their own work.
  template <class T>
  void for_each(FunctionRef<void(const T* a, const T* b, T* result, Scratch&)> multiply) const {
    const int64_t count = batch_.product();
    const int64_t cost = count < 2 * c_.pool().threads() ? 0 : a_.free * a_.depth * b_.free / 8;
    const auto* a = reinterpret_cast<const T*>(c_.input(0).raw());
    const auto* b = reinterpret_cast<const T*>(c_.input(1).raw());
    auto* result = reinterpret_cast<T*>(c_.output().raw());
    c_.pool().for_ranges(count, cost, [&](int64_t begin, int64_t end, Scratch& scratch) {
      for (int64_t index = begin; index < end; ++index) {
        const Scratch::Frame frame(scratch);
        const T* left = a + a_.offset(index, batch_);
        if (a_.depth_stride != 1) left = transposed_copy(left, a_.free, a_.depth, scratch);
        multiply(left, b + b_.offset(index, batch_), result + index * a_.free * b_.free, scratch);
      }
    });
  }

  Context& c_;
  MatrixStack a_;
  MatrixStack b_;
  Shape batch_;
};

}  // namespace

MatMul::MatMul(const Attributes& attributes)
    : settings_{.transpose_a = attributes.get<bool>("transA", false),
                .transpose_b = attributes.get<bool>("transB", false)},
      only_matrices_(attributes.get<bool>("only_matrices", false)) {}

std::string MatMul::details() const {
  Strings words;
  if (settings_.transpose_a) words.emplace_back("A transposed");
  if (settings_.transpose_b) words.emplace_back("B transposed");
  return join(words, ", ");
}

void MatMul::rules(Rules& r) const {
  const auto [a, b] = r.inputs<2>();
  const Term y = r.output();
  r.equal(a.dtype, b.dtype);
  r.equal(y.dtype, a.dtype);
  r.one_of(a.dtype, kMatMulTypes);
  relate_shapes(r, a, b, y);
}

void MatMul::relate_shapes(Rules& r, Term a, Term b, Term y) const {
  r.at_least(a.rank, 1);
  r.at_least(b.rank, 1);
  for (const auto& [operand, other] : {std::pair(a, b), std::pair(b, a)}) {
    if (only_matrices_) r.equal(operand.rank, 2);
    // The result has the rank of an operand if the other is a matrix, or has too few axes to account for it.
    const int other_rank = other.fact().rank();
    if (other_rank == 1) r.equal(operand.rank, y.rank + 1);
    if (other_rank == 2 || (other_rank > 2 && y.fact().rank() > other_rank)) r.equal(operand.rank, y.rank);
  }
  r.given(a.shape, b.shape, [&](const Dims& left, const Dims& right) {
    const MatrixAxes a_axes(static_cast<int>(left.size()), !settings_.transpose_a);
    const MatrixAxes b_axes(static_cast<int>(right.size()), settings_.transpose_b);
    r.equal(a.shape[a_axes.depth], b.shape[b_axes.depth]);
    const Dims batch = r.broadcast({left.begin(), left.begin() + a_axes.batch_rank},
                                   {right.begin(), right.begin() + b_axes.batch_rank});
    const auto batch_rank = static_cast<int>(batch.size());
    r.equal(y.rank, batch_rank + (a_axes.free >= 0) + (b_axes.free >= 0));
    for (int axis = 0; axis < batch_rank; ++axis) r.equal(y.shape[axis], batch[axis]);
    if (a_axes.free >= 0) r.equal(y.shape[batch_rank], a.shape[a_axes.free]);
    if (b_axes.free >= 0) r.equal(y.shape[-1], b.shape[b_axes.free]);
  });
}

Dim MatMul::flops(const Facts& inputs, const Facts& outputs) const {
  return 2 * product(*outputs[0].shape) * inputs[0].dim(MatrixAxes(inputs[0].rank(), !settings_.transpose_a).depth);
}

void MatMul::compute(Context& c) const {
  const MatrixProducts products(c, settings_);
  const DType dtype = c.input(0).dtype();
  if (dtype == DType::float32) return settings_.tuned ? products.compute_by_gemm() : products.compute_plainly<float>();
  if (dtype == DType::float64) {
    return settings_.tuned ? products.compute_by_double_gemm() : products.compute_plainly<double>();
  }
  // Unsigned arithmetic gives the same bits as signed, and may overflow.
  size_of(dtype) == 4 ? products.compute_plainly<uint32_t>() : products.compute_plainly<uint64_t>();
}

void register_matmul(Registry& registry) { registry.add<MatMul>("MatMul"); }

}  // namespace tinfer
