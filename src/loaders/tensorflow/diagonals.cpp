// TensorFlow's operators on the diagonals of matrices.
#include <algorithm>

#include "loaders/tensorflow/sizes.hpp"

namespace tinfer {
namespace {

ValueIds band_part(Builder& b, TensorFlowNode& n) {
  // A negative number of diagonals keeps them all.
  const auto diagonals = [&](size_t index) {
    const ValueId count = as_int64(b, n.input(index));
    return b("Where", {b("Less", {count, b.number(0, count)}), b.number(kMaxSymbolValue, count), count});
  };
  const ValueId lower = b("Trilu", {n.input(0), diagonals(2)}, {{"upper", 0}});
  return {b("Trilu", {lower, b("Neg", {diagonals(1)})}, {{"upper", 1}})};
}

/// True on the main diagonal of a matrix with the last two sizes of `like`. The input `k` must ask for that one.
ValueId diagonal_mask(Builder& b, const TensorFlowNode& n, size_t k, ValueId like) {
  if (n.has_input(k) && !std::ranges::all_of(constant_ints(b, n, k), std::logical_not())) {
    fail(ErrorCode::unsupported, "only the main diagonal is supported");
  }
  return b("EyeLike", {b("Expand", {b.constant(Tensor::scalar(false)), b("Shape", {like}, {{"start", -2}})})});
}

ValueIds matrix_from_diagonal(Builder& b, TensorFlowNode& n) {
  const ValueId column = with_unit_axis(b, n.input(0), -1);
  const ValueId length = b("Shape", {n.input(0)}, {{"start", -1}});
  const auto size = [&](size_t index) {
    return n.has_input(index) ? b("Max", {as_int64(b, n.input(index)), length}) : length;
  };
  const ValueId others = n.has_input(4) ? n.input(4) : b.number(0, column);
  const ValueId matrix = b("Expand", {others, b("Concat", {size(2), size(3)}, {{"axis", 0}})});
  const ValueId pads = b("Concat", {b.ints({0}), b("Sub", {size(2), length})}, {{"axis", 0}});
  return {b("Where", {diagonal_mask(b, n, 1, matrix), b("Pad", {column, pads, kNoValue, b.ints({-2})}), matrix})};
}

ValueIds set_diagonal(Builder& b, TensorFlowNode& n) {
  const ValueId column = with_unit_axis(b, n.input(1), -1);
  const auto rows = [&](ValueId x) { return b("Shape", {x}, {{"start", -2}, {"end", -1}}); };
  const ValueId pads = b("Concat", {b.ints({0}), b("Sub", {rows(n.input(0)), rows(column)})}, {{"axis", 0}});
  return {
      b("Where", {diagonal_mask(b, n, 2, n.input(0)), b("Pad", {column, pads, kNoValue, b.ints({-2})}), n.input(0)})};
}

ValueIds diagonal_part(Builder& b, TensorFlowNode& n) {
  const ValueId x = n.input(0);
  const ValueId sums = sum_along(b, b("Where", {diagonal_mask(b, n, 1, x), x, b.number(0, x)}), -1);
  return {first_along(b, sums, b("Shape", {x}, {{"start", -1}}), -1)};
}

constexpr TensorFlowRow kDiagonalRows[] = {
    {"MatrixBandPart", band_part},     {"MatrixDiag", matrix_from_diagonal}, {"MatrixDiagV3", matrix_from_diagonal},
    {"MatrixDiagPart", diagonal_part}, {"MatrixDiagPartV3", diagonal_part},  {"MatrixSetDiag", set_diagonal},
    {"MatrixSetDiagV3", set_diagonal},
};

}  // namespace

TensorFlowTable tensorflow_diagonals_table() { return kDiagonalRows; }

}  // namespace tinfer
