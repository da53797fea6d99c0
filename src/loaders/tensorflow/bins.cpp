// TensorFlow's operators that sort elements into bins or segments, and count or sum them.
#include "loaders/tensorflow/sizes.hpp"

namespace tinfer {
namespace {

/// For each of `values`, how many along the last axis of `bounds` are less than it, or also equal.
ValueId count_bounds(Builder& b, ValueId bounds, ValueId values, bool or_equal) {
  const ValueId below = b(or_equal ? "LessOrEqual" : "Less", {bounds, with_unit_axis(b, values, -1)});
  return sum_along(b, as_int64(b, below), -1);
}

ValueIds bucketize(Builder& b, TensorFlowNode& n) {
  const ValueId bounds = b.constant(Tensor::of(n.attributes.get<Floats>("boundaries", {})));
  const ValueId values = b("CastLike", {n.input(0), bounds});
  return {cast_to_attribute(b, n, count_bounds(b, bounds, values, true), "out_type", DType::int32)};
}

ValueIds search_sorted(Builder& b, TensorFlowNode& n) {
  const ValueId counts = count_bounds(b, with_unit_axis(b, n.input(0), 1), n.input(1), n.op == "UpperBound");
  return {cast_to_attribute(b, n, counts, "out_type", DType::int32)};
}

/// Sends the positions that are not below `count`, or are negative, to one more place, which is then cut off.
ValueId spill_outside(Builder& b, ValueId positions, ValueId count) {
  const ValueId negative = b("Less", {positions, b.number(0, positions)});
  return b("Where", {negative, count, b("Min", {positions, count})});
}

ValueIds count_bins(Builder& b, TensorFlowNode& n) {
  const ValueId size = as_int64(b, n.input(1));
  const ValueId bins = spill_outside(b, as_int64(b, n.input(0)), size);
  const ValueIds sizes = compute_sizes(b, "shape", {b("Shape", {bins}), size}, 1, [](SizeLists in) {
    require(!in[0].empty() && in[1].size() == 1, "expected a list or a matrix, and one size");
    in[0].back() = in[1][0] + 1;
    return in;
  });
  // No weights count as ones.
  const ValueId one = b.number(1, n.input(2));
  const ValueId given = reshape_to(b, n.input(2), b.ints({-1}));
  const ValueId missing = as_int64_list(b, b("Sub", {b("Size", {bins}), b("Size", {given})}));
  const ValueId weights = b.reshape_like(b("Concat", {given, b("Expand", {one, missing})}, {{"axis", 0}}), bins);
  const std::string reduction = n.attributes.get<bool>("binary_output", false) ? "max" : "add";
  const ValueId counts = b("ScatterElements", {b("Expand", {b.number(0, one), sizes[0]}), bins, weights},
                           {{"axis", -1}, {"reduction", reduction}});
  return {first_along(b, counts, size, -1)};
}

ValueIds sum_segments(Builder& b, TensorFlowNode& n) {
  const ValueId ids = as_int64(b, n.input(1));
  const ValueId count =
      n.has_input(2) ? as_int64(b, n.input(2)) : b("Add", {b("ReduceMax", {ids}, {{"keepdims", 0}}), b.number(1, ids)});
  const ValueIds sizes =
      compute_sizes(b, "shape", {b("Shape", {n.input(0)}), b("Shape", {ids}), count}, 1, [](SizeLists in) {
        require(in[1].size() <= in[0].size() && in[2].size() == 1, "the segments {} do not fit {}", in[1], in[0]);
        in[0].erase(in[0].begin(), in[0].begin() + std::ssize(in[1]));
        in[0].insert(in[0].begin(), in[2][0] + 1);
        return in;
      });
  const ValueId zeros = b("Expand", {b.number(0, n.input(0)), sizes[0]});
  const ValueId rows = with_unit_axis(b, spill_outside(b, ids, count), -1);
  return {first_along(b, b("ScatterND", {zeros, rows, n.input(0)}, {{"reduction", "add"}}), count, 0)};
}

/// Only for a few constant segments, which is how TFLite's converter merges the sizes of a shape.
ValueIds multiply_segments(Builder& b, TensorFlowNode& n) {
  const Ints ids = constant_ints(b, n, 1);
  const int64_t count = constant_int(b, n, 2);
  if (b.find_constant(n.input(1))->shape().rank() != 1 || count < 1 || count > kMaxRank) {
    fail(ErrorCode::unsupported, "only a list of 1 to {} segments is supported", kMaxRank);
  }
  ValueIds products;
  for (int64_t segment = 0; segment < count; ++segment) {
    Ints members;
    for (int64_t index = 0; index < std::ssize(ids); ++index) {
      if (ids[index] == segment) members.push_back(index);
    }
    products.push_back(b("ReduceProd", {b("Gather", {n.input(0), b.ints(members)}), b.ints({0})}));
  }
  return {b("Concat", products, {{"axis", 0}})};
}

constexpr TensorFlowRow kBinRows[] = {
    {"Bucketize", bucketize},
    {"DenseBincount", count_bins},
    {"LowerBound", search_sorted},
    {"SegmentSum", sum_segments},
    {"UnsortedSegmentProd", multiply_segments},
    {"UnsortedSegmentSum", sum_segments},
    {"UpperBound", search_sorted},
};

}  // namespace

TensorFlowTable tensorflow_bins_table() { return kBinRows; }

}  // namespace tinfer
