// TensorFlow's operators that pick or place elements by their positions.
#include <algorithm>
#include <set>

#include "loaders/tensorflow/sizes.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

/// Bit `i` of each mask is about item `i` of a subscript such as `x[1:, ..., None, 0]`.
struct Subscript {
  enum Result : uint8_t { starts, ends, axes, steps, dropped_axes, new_axes, result_count };

  uint64_t no_begin, no_end, ellipsis, new_axis, shrink;

  /// From the begins, ends, strides and the data's shape to the arguments of a Slice, a Squeeze and an Unsqueeze.
  SizeLists operator()(const SizeLists& in) const {
    const size_t count = in[0].size();
    const Dims& shape = in[3];
    require(count <= 64 && in[1].size() == count && in[2].size() == count,
            "there are {} begins, {} ends and {} strides", count, in[1].size(), in[2].size());
    const std::optional<Ints> strides = constants_of(in[2]);
    if (!strides) return {};
    const auto has = [](uint64_t mask, size_t item) { return ((mask >> item) & 1) != 0; };
    int64_t skipped = std::ssize(shape);
    for (size_t item = 0; item < count; ++item) skipped -= has(ellipsis | new_axis, item) ? 0 : 1;
    require(skipped >= 0, "the subscript has more items than the shape {} has axes", shape);

    SizeLists out(result_count);
    for (int64_t item = 0, axis = 0, kept = 0; item < std::ssize(*strides); ++item) {
      if (has(ellipsis, item)) {
        axis += skipped;
        kept += skipped;
      } else if (has(new_axis, item)) {
        out[new_axes].emplace_back(kept++);
      } else {
        const bool drops = has(shrink, item);
        const int64_t step = drops ? 1 : (*strides)[item];
        const bool from_edge = !drops && has(no_begin, item);
        const Dim start = from_edge ? Dim(step > 0 ? 0 : -1) : in[0][item];
        Dim end = has(no_end, item) ? Dim(step > 0 ? kPastTheEnd : -kPastTheEnd) : in[1][item];
        if (drops) end = position_after(start, shape[axis]);
        if (step < 0) end = backward_end(start, end, shape[axis]);
        if (drops) out[dropped_axes].emplace_back(axis);
        if (!from_edge || !has(no_end, item) || step != 1) {
          out[starts].push_back(start);
          out[ends].push_back(end);
          out[axes].emplace_back(axis);
          out[steps].emplace_back(step);
        }
        ++axis;
        kept += drops ? 0 : 1;
      }
    }
    return out;
  }

  static Dim position_after(const Dim& position, const Dim& size) {
    if (position.is(-1) || (size.known() && position == size - 1)) return kPastTheEnd;
    if (decide_equal(position, -1) == false) return position + 1;
    return position + 1 + (1 - min(max(position + 1, -1 - position), 1)) * size;
  }

  /// Slice moves a start that is before the axis to its first element, where TensorFlow takes nothing.
  static Dim backward_end(const Dim& start, const Dim& end, const Dim& size) {
    if (start.range().low >= -1 || decide_at_most(0, start + size) == true) return end;
    const Dim is_before = min(max(-start - size, 0), 1);
    const Dim near_end = end.is_constant() && end.constant() < -kMaxSymbolValue ? -1 - size : end;
    return (1 - is_before) * near_end;
  }
};

ValueIds strided_slice(Builder& b, TensorFlowNode& n) {
  const auto mask = [&](std::string_view name) { return static_cast<uint64_t>(n.attributes.get<int64_t>(name, 0)); };
  const Subscript subscript{mask("begin_mask"), mask("end_mask"), mask("ellipsis_mask"), mask("new_axis_mask"),
                            mask("shrink_axis_mask")};
  require((subscript.ellipsis & (subscript.ellipsis - 1)) == 0, "the subscript has more than one ellipsis");
  const ValueIds lists = compute_sizes(b, "bounds", {n.input(1), n.input(2), n.input(3), b("Shape", {n.input(0)})},
                                       Subscript::result_count, subscript);
  ValueId y = b("Slice", {n.input(0), lists[Subscript::starts], lists[Subscript::ends], lists[Subscript::axes],
                          lists[Subscript::steps]});
  if (subscript.shrink != 0) y = b("Squeeze", {y, lists[Subscript::dropped_axes]});
  return {subscript.new_axis != 0 ? b("Unsqueeze", {y, lists[Subscript::new_axes]}) : y};
}

ValueIds slice_by_size(Builder& b, TensorFlowNode& n) {
  const ValueIds ends = compute_sizes(b, "ends", {n.input(1), n.input(2)}, 1, [](const SizeLists& in) {
    require(in[0].size() == in[1].size(), "there are {} begins and {} sizes", in[0].size(), in[1].size());
    Dims list = in[1];
    for (size_t axis = 0; axis < list.size(); ++axis) {
      require(list[axis].constant().value_or(0) >= -1, "a size is {}, expected at least -1", list[axis]);
      list[axis] = list[axis].is(-1) ? Dim(kPastTheEnd) : in[0][axis] + list[axis];
    }
    return SizeLists{list};
  });
  return {b("Slice", {n.input(0), as_int64(b, n.input(1)), ends[0]})};
}

ValueIds reverse_axes(Builder& b, TensorFlowNode& n) {
  const bool by_flags = n.op == "Reverse";
  const ValueIds lists = compute_sizes(b, "bounds", {as_int64(b, n.input(1))}, 3, [by_flags](const SizeLists& in) {
    Dims axes = by_flags ? Dims() : in[0];
    for (int64_t axis = 0; by_flags && axis < std::ssize(in[0]); ++axis) {
      if (!in[0][axis].is_constant()) return SizeLists();
      if (in[0][axis].is(1)) axes.emplace_back(axis);
    }
    return SizeLists{Dims(axes.size(), -1), Dims(axes.size(), -kPastTheEnd), axes};
  });
  return {b("Slice", {n.input(0), lists[0], lists[1], lists[2], lists[0]})};
}

SizeLists inverse_permutation(const SizeLists& in) {
  Dims inverse(in[0].size());
  const Ints perm = constants_of(in[0]).value_or(Ints());
  for (int64_t i = 0; i < std::ssize(perm); ++i) {
    require(perm[i] >= 0 && perm[i] < std::ssize(perm) && !inverse[perm[i]].known(), "{} is no permutation", perm);
    inverse[perm[i]] = i;
  }
  return {inverse};
}

ValueIds invert_permutation(Builder& b, TensorFlowNode& n) {
  return {b("CastLike", {compute_sizes(b, "inverse", {n.input(0)}, 1, inverse_permutation)[0], n.input(0)})};
}

ValueIds reverse_sequence(Builder& b, TensorFlowNode& n) {
  const Ints axes{n.attributes.get<int64_t>("batch_dim", 0), n.attributes.get<int64_t>("seq_dim")};
  const ValueIds perms = compute_sizes(b, "axes", {b("Shape", {n.input(0)})}, 2, [axes](const SizeLists& in) {
    const int rank = static_cast<int>(in[0].size());
    const AxisSet leading = to_axis_set(axes, rank);
    Dims perm{normalize_axis(axes[0], rank), normalize_axis(axes[1], rank)};
    for (int axis = 0; axis < rank; ++axis) {
      if (!leading[axis]) perm.emplace_back(axis);
    }
    return SizeLists{perm, inverse_permutation({perm})[0]};
  });
  const ValueId reversed = b("ReverseSequence", {b("TransposeBy", {n.input(0), perms[0]}), as_int64(b, n.input(1))},
                             {{"batch_axis", 0}, {"time_axis", 1}});
  return {b("TransposeBy", {reversed, perms[1]})};
}

ValueIds roll(Builder& b, TensorFlowNode& n) {
  const auto scalar = [&](int64_t value) { return b.constant(Tensor::scalar(value)); };
  const ValueId shifts = as_int64_list(b, n.input(1));
  const Ints axes = constant_ints(b, n, 2);
  require(axes.size() <= kMaxSymbolicElements, "it has {} axes", axes.size());
  ValueId y = n.input(0);
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const ValueId size = b("Gather", {b("Shape", {y}), scalar(axes[i])});
    const ValueId moved = b("Sub", {b("Range", {scalar(0), size, scalar(1)}), b("Gather", {shifts, scalar(i)})});
    y = b("Gather", {y, b("Mod", {moved, size})}, {{"axis", axes[i]}});
  }
  return {y};
}

/// GatherND indexes the axis right after the batch axes, so any axes between are moved behind it and back.
ValueId gather_along(Builder& b, ValueId x, ValueId indices, ValueId axis, int64_t batch_rank) {
  const auto permutations = [=](const SizeLists& in) {
    const int64_t rank = std::ssize(in[0]);
    const int64_t index_rank = std::ssize(in[1]);
    const std::optional<Ints> axes = constants_of(in[2]);
    if (!axes) return SizeLists();
    require(axes->size() == 1, "the axis is {}, expected one number", *axes);
    const int64_t indexed = normalize_axis(axes->front(), rank);
    require(batch_rank >= 0 && batch_rank <= std::min(indexed, index_rank),
            "'batch_dims' is {}, for the axis {} and indices of rank {}", batch_rank, indexed, index_rank);
    const auto rotated = [&](int64_t count, int64_t middle, int64_t last) {
      Ints perm = leading_axes(count);
      std::rotate(perm.begin() + batch_rank, perm.begin() + middle, perm.begin() + last);
      return Dims(perm.begin(), perm.end());
    };
    return SizeLists{rotated(rank, indexed, indexed + 1),
                     rotated(rank - 1 + index_rank - batch_rank, index_rank, index_rank + indexed - batch_rank)};
  };
  const ValueIds perms = compute_sizes(b, "axes", {b("Shape", {x}), b("Shape", {indices}), axis}, 2, permutations);
  const ValueId picked =
      b("GatherND", {b("TransposeBy", {x, perms[0]}), with_unit_axis(b, indices, -1)}, {{"batch_dims", batch_rank}});
  return b("TransposeBy", {picked, perms[1]});
}

ValueIds gather_slices(Builder& b, TensorFlowNode& n) {
  const auto batch_rank = n.attributes.get<int64_t>("batch_dims", 0);
  if (batch_rank != 0 || (n.has_input(2) && b.find_constant(n.input(2)) == nullptr)) {
    return {gather_along(b, n.input(0), n.input(1), n.input(2), batch_rank)};
  }
  const int64_t axis = n.has_input(2) ? constant_int(b, n, 2) : 0;
  return {b("Gather", {n.input(0), n.input(1)}, {{"axis", axis}})};
}

ValueIds gather_tuples(Builder& b, TensorFlowNode& n) { return {b("GatherND", {n.input(0), n.input(1)})}; }

ValueIds scatter_into_zeros(Builder& b, TensorFlowNode& n) {
  const ValueId zeros = b("Expand", {b.number(0, n.input(1)), n.input(2)});
  return {b("ScatterND", {zeros, n.input(0), n.input(1)}, {{"reduction", "add"}})};
}

ValueIds scatter_into_tensor(Builder& b, TensorFlowNode& n) {
  const auto is = [&](std::string_view suffix) { return n.op.ends_with(suffix); };
  const std::string reduction = is("Update") ? "none" : is("Max") ? "max" : is("Min") ? "min" : "add";
  const ValueId updates = is("Sub") ? b("Neg", {n.input(2)}) : n.input(2);
  return {b("ScatterND", {n.input(0), n.input(1), updates}, {{"reduction", reduction}})};
}

ValueIds one_hot(Builder& b, TensorFlowNode& n) {
  const ValueId indices = as_int64(b, n.input(0));
  // A negative index turns nothing on.
  const ValueId hot = b("Where", {b("Less", {indices, b.number(0, indices)}), as_int64(b, n.input(1)), indices});
  const auto as_list = [&](ValueId x) { return reshape_to(b, x, b.ints({1})); };
  const ValueId values = b("Concat", {as_list(n.input(3)), as_list(n.input(2))}, {{"axis", 0}});
  return {b("OneHot", {hot, n.input(1), values}, {{"axis", n.attributes.get<int64_t>("axis", -1)}})};
}

ValueIds select_broadcasting(Builder& b, TensorFlowNode& n) { return {b("Where", n.inputs)}; }

/// The condition lines up with the first axes.
ValueIds select_rows(Builder& b, TensorFlowNode& n) {
  const ValueIds shape =
      compute_sizes(b, "shape", {b("Shape", {n.input(0)}), b("Shape", {n.input(1)})}, 1, [](SizeLists in) {
        in[0].resize(std::max(in[0].size(), in[1].size()), 1);
        return in;
      });
  return {b("Where", {reshape_to(b, n.input(0), shape[0]), n.input(1), n.input(2)})};
}

ValueIds true_positions(Builder& b, TensorFlowNode& n) { return {b("Transpose", {b("NonZero", {n.input(0)})})}; }

ValueIds unique_in_order(Builder& b, TensorFlowNode& n) {
  const ValueIds found = b.add("Unique", {n.input(0)}, {{"sorted", 0}}, 4);
  const auto narrowed = [&](ValueId x) { return cast_to_attribute(b, n, x, "out_idx", DType::int32); };
  if (n.op == "Unique") return {found[0], narrowed(found[2])};
  return {found[0], narrowed(found[2]), narrowed(found[3])};
}

ValueIds list_difference(Builder& b, TensorFlowNode& n) {
  const ValueIds lists = compute_sizes(b, "difference", {n.input(0), n.input(1)}, 2, [](const SizeLists& in) {
    const std::optional<Ints> values = constants_of(in[0]);
    const std::optional<Ints> unwanted = constants_of(in[1]);
    if (!values || !unwanted) return SizeLists();
    const std::set<int64_t> removed(unwanted->begin(), unwanted->end());
    SizeLists out(2);
    for (int64_t position = 0; position < std::ssize(*values); ++position) {
      if (removed.contains((*values)[position])) continue;
      out[0].push_back(in[0][position]);
      out[1].emplace_back(position);
    }
    return out;
  });
  return {b("CastLike", {lists[0], n.input(0)}), cast_to_attribute(b, n, lists[1], "out_idx", DType::int32)};
}

constexpr TensorFlowRow kIndexingRows[] = {
    {"Gather", gather_slices},
    {"GatherNd", gather_tuples},
    {"GatherV2", gather_slices},
    {"InvertPermutation", invert_permutation},
    {"ListDiff", list_difference},
    {"OneHot", one_hot},
    {"Reverse", reverse_axes},
    {"ReverseSequence", reverse_sequence},
    {"ReverseV2", reverse_axes},
    {"Roll", roll},
    {"ScatterNd", scatter_into_zeros},
    {"Select", select_rows},
    {"SelectV2", select_broadcasting},
    {"Slice", slice_by_size},
    {"StridedSlice", strided_slice},
    {"TensorScatterAdd", scatter_into_tensor},
    {"TensorScatterMax", scatter_into_tensor},
    {"TensorScatterMin", scatter_into_tensor},
    {"TensorScatterSub", scatter_into_tensor},
    {"TensorScatterUpdate", scatter_into_tensor},
    {"Unique", unique_in_order},
    {"UniqueWithCounts", unique_in_order},
    {"Where", true_positions},
};

}  // namespace

TensorFlowTable tensorflow_indexing_table() { return kIndexingRows; }

}  // namespace tinfer
