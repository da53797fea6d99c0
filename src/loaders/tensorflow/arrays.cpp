// TensorFlow's operators that measure, make, join and rearrange tensors.
#include <algorithm>

#include "loaders/tensorflow/sizes.hpp"
#include "ops/shape/pad.hpp"

namespace tinfer {
namespace {

ValueIds same_array_op(Builder& b, TensorFlowNode& n) { return {b(n.op, n.inputs)}; }

ValueIds pass_through(Builder& b, TensorFlowNode& n) { return {b("Identity", {n.input(0)})}; }

ValueIds pass_all_through(Builder& b, TensorFlowNode& n) {
  ValueIds outputs;
  for (const ValueId x : n.inputs) outputs.push_back(b("Identity", {x}));
  return outputs;
}

ValueIds no_outputs(Builder& /*b*/, TensorFlowNode& /*n*/) { return {}; }

ValueIds cast_elements(Builder& b, TensorFlowNode& n) { return {b.cast(n.input(0), n.attributes.get<DType>("DstT"))}; }

ValueIds cast_bits(Builder& b, TensorFlowNode& n) {
  return {b("BitCast", {n.input(0)}, {{"to", static_cast<int64_t>(n.attributes.get<DType>("type"))}})};
}

ValueIds measure_each(Builder& b, TensorFlowNode& n) {
  ValueIds outputs;
  for (const ValueId x : n.inputs) {
    const ValueId measured = b(n.op == "Size" ? "Size" : "Shape", {x});
    outputs.push_back(
        cast_to_attribute(b, n, n.op == "Rank" ? b("Size", {measured}) : measured, "out_type", DType::int32));
  }
  return outputs;
}

ValueIds reshape_exactly(Builder& b, TensorFlowNode& n) {
  return {reshape_to(b, n.input(0), as_int64_list(b, n.input(1)))};
}

ValueIds squeeze_axes(Builder& b, TensorFlowNode& n) {
  const Ints axes = n.attributes.get<Ints>("squeeze_dims", {});
  return {b("Squeeze", {n.input(0), axes.empty() ? kNoValue : b.ints(axes)})};
}

ValueIds expand_dims(Builder& b, TensorFlowNode& n) {
  return {b("Unsqueeze", {n.input(0), as_int64_list(b, n.input(1))})};
}

ValueIds pack_inputs(Builder& b, TensorFlowNode& n) {
  const auto axis = n.attributes.get<int64_t>("axis", 0);
  const ValueId axes = b.ints({axis});
  for (ValueId& x : n.inputs) x = b("Unsqueeze", {x, axes});
  return {b("Concat", n.inputs, {{"axis", axis}})};
}

/// The number of outputs, which the attribute `name` gives.
int part_count(const TensorFlowNode& n, std::string_view name) {
  constexpr int64_t kMostParts = 1 << 16;
  const auto count = n.attributes.get<int64_t>(name, n.output_count);
  require(count > 0 && count <= kMostParts, "the attribute '{}' is {}, expected 1 to {}", name, count, kMostParts);
  return static_cast<int>(count);
}

ValueIds unpack_input(Builder& b, TensorFlowNode& n) {
  const auto axis = n.attributes.get<int64_t>("axis", 0);
  const ValueId axes = b.ints({axis});
  const int count = part_count(n, "num");
  ValueIds parts = b.add("Split", {n.input(0), b.ints(Ints(count, 1))}, {{"axis", axis}}, count);
  for (ValueId& part : parts) part = b("Squeeze", {part, axes});
  return parts;
}

ValueIds concat_inputs(Builder& b, TensorFlowNode& n) {
  const size_t index = n.op == "Concat" ? 0 : n.inputs.size() - 1;
  const int64_t axis = constant_int(b, n, index);
  n.inputs.erase(n.inputs.begin() + static_cast<int64_t>(index));
  return {b("Concat", n.inputs, {{"axis", axis}})};
}

ValueIds split_evenly(Builder& b, TensorFlowNode& n) {
  const int count = part_count(n, "num_split");
  const int64_t axis = constant_int(b, n, 0);
  const ValueIds sizes = compute_sizes(b, "sizes", {b("Shape", {n.input(1)})}, 1, [=](const SizeLists& in) {
    const Dim& whole = in[0][normalize_axis(axis, std::ssize(in[0]))];
    require((whole % count).constant().value_or(0) == 0, "a size of {} does not split into {} equal parts", whole,
            count);
    return SizeLists{Dims(count, floor_div(whole, count))};
  });
  // Analysis follows only short lists of sizes, and a long one leaves the remainder unchecked.
  return b.add("Split", {n.input(1), count <= kMaxSymbolicElements ? sizes[0] : kNoValue}, {{"axis", axis}}, count);
}

ValueIds split_by_sizes(Builder& b, TensorFlowNode& n) {
  const int64_t axis = constant_int(b, n, 2);
  const ValueIds sizes = compute_sizes(b, "sizes", {n.input(1), b("Shape", {n.input(0)})}, 1, [=](SizeLists in) {
    Dim rest = in[1][normalize_axis(axis, std::ssize(in[1]))];
    for (const Dim& size : in[0]) rest = size.is(-1) ? rest : rest - size;
    std::ranges::replace(in[0], Dim(-1), rest);
    return in;
  });
  return b.add("Split", {n.input(0), sizes[0]}, {{"axis", axis}}, part_count(n, "num_split"));
}

ValueIds transpose_axes(Builder& b, TensorFlowNode& n) {
  if (b.find_constant(n.input(1)) == nullptr) return {b("TransposeBy", n.inputs)};
  return {b("Transpose", {n.input(0)}, {{"perm", constant_ints(b, n, 1)}})};
}

ValueIds fill_shape(Builder& b, TensorFlowNode& n) { return {b("Expand", {n.input(1), as_int64_list(b, n.input(0))})}; }

ValueIds fill_like(Builder& b, TensorFlowNode& n) {
  return {b("Expand", {b.number(n.op == "OnesLike" ? 1 : 0, n.input(0)), b("Shape", {n.input(0)})})};
}

ValueIds broadcast_to(Builder& b, TensorFlowNode& n) { return {b("Expand", {n.input(0), n.input(1)})}; }

ValueIds broadcast_shapes(Builder& b, TensorFlowNode& n) {
  const ValueIds shape = compute_sizes(b, "shape", {n.input(0), n.input(1)}, 1, [](SizeLists in) {
    const size_t rank = std::max(in[0].size(), in[1].size());
    for (Dims& sizes : in) sizes.insert(sizes.begin(), rank - sizes.size(), 1);
    for (size_t axis = 0; axis < rank; ++axis) {
      const auto differ = [](const Dim& x, const Dim& y) { return decide_equal(x, y) == false; };
      Dim& size = in[0][axis];
      const Dim& other = in[1][axis];
      require(!differ(size, other) || !differ(size, 1) || !differ(other, 1), "cannot broadcast {} with {}", size,
              other);
      size = broadcast(size, other);
    }
    return in;
  });
  return {b("CastLike", {shape[0], n.input(0)})};
}

ValueIds pad_edges(Builder& b, TensorFlowNode& n) {
  const Pad::Mode mirror =
      n.attributes.get<std::string>("mode", "") == "SYMMETRIC" ? Pad::Mode::symmetric : Pad::Mode::reflect;
  if (b.find_constant(n.input(1)) != nullptr) {
    for (const int64_t pad : constant_ints(b, n, 1)) require(pad >= 0, "a padding is {}, expected at least 0", pad);
  }
  const ValueId pads = as_int64_list(b, b("Transpose", {n.input(1)}));
  return {b(make_op<Pad>(n.op == "MirrorPad" ? mirror : Pad::Mode::constant), {n.input(0), pads, n.optional_input(2)})};
}

const Dims& image_shape(const SizeLists& in) {
  require(in[0].size() == 4, "the input has the shape {}, expected 4 axes", in[0]);
  return in[0];
}

/// Both directions swap the same two axes, of a view in which rows and blocks are apart.
ValueIds shuffle_blocks(Builder& b, TensorFlowNode& n) {
  const auto block = n.attributes.get<int64_t>("block_size");
  require(block > 0, "the attribute 'block_size' is {}, expected a positive number", block);
  const auto format = n.attributes.get<std::string>("data_format", "NHWC");
  if (format == "NCHW") return {b(n.op, {n.input(0)}, {{"blocksize", block}})};
  require(format == "NHWC", "the attribute 'data_format' is '{}', expected NHWC or NCHW", format);
  const bool to_space = n.op == "DepthToSpace";
  const ValueIds shapes = compute_sizes(b, "shapes", {b("Shape", {n.input(0)})}, 2, [=](const SizeLists& in) {
    const Dims& x = image_shape(in);
    const auto part = [&](const Dim& size) { return floor_div(size, block); };
    if (to_space) {
      return SizeLists{{x[0] * x[1], x[2], block, part(x[3])}, {x[0], x[1] * block, x[2] * block, part(part(x[3]))}};
    }
    return SizeLists{{x[0] * part(x[1]), block, part(x[2]), x[3] * block},
                     {x[0], part(x[1]), part(x[2]), x[3] * block * block}};
  });
  const ValueId swapped = b("Transpose", {reshape_to(b, n.input(0), shapes[0])}, {{"perm", Ints{0, 2, 1, 3}}});
  return {reshape_to(b, swapped, shapes[1])};
}

/// Replaces one axis of an image by two: the windows along it, and the taps of each.
ValueId gather_windows(Builder& b, const TensorFlowNode& n, ValueId x, int64_t axis) {
  const auto setting = [&](std::string_view name) {
    const auto values = n.attributes.get<Ints>(name);
    require(values.size() == 4 && values[axis] > 0 && values[axis] <= kMaxSymbolValue,
            "the attribute '{}' is {}, expected 4 positive numbers", name, values);
    return values[axis];
  };
  const int64_t stride = setting("strides");
  const int64_t rate = setting("rates");
  const int64_t extent = (setting("ksizes") - 1) * rate + 1;
  const bool same = n.attributes.get<std::string>("padding") == "SAME";
  const ValueIds lists =
      compute_sizes(b, "windows", {b("Shape", {x}, {{"start", axis}, {"end", axis + 1}})}, 2, [=](const SizeLists& in) {
        require(in[0].size() == 1, "the input has too few axes");
        const Dim reach = max(ceil_div(same ? in[0][0] : in[0][0] - extent + 1, stride), 0) * stride;
        const Dim pads = same ? max(reach - stride + extent - in[0][0], 0) : 0;
        return SizeLists{{floor_div(pads, 2), pads - floor_div(pads, 2)}, {reach}};
      });
  const auto range = [&](ValueId limit, int64_t step) { return b("Range", {b.ints({0}), limit, b.ints({step})}); };
  const ValueId taps =
      b("Add", {b("Unsqueeze", {range(lists[1], stride), b.ints({1})}), range(b.ints({extent}), rate)});
  return b("Gather", {b("Pad", {x, lists[0], kNoValue, b.ints({axis})}), taps}, {{"axis", axis}});
}

ValueIds extract_patches(Builder& b, TensorFlowNode& n) {
  const ValueId windows = gather_windows(b, n, gather_windows(b, n, n.input(0), 2), 1);
  const ValueId patches = b("Transpose", {windows}, {{"perm", Ints{0, 1, 3, 2, 4, 5}}});
  return {b("Reshape", {patches, b.ints({0, 0, 0, -1})})};
}

constexpr TensorFlowRow kArrayRows[] = {
    {"Assert", no_outputs},
    {"BatchToSpaceND", same_array_op},
    {"Bitcast", cast_bits},
    {"BroadcastArgs", broadcast_shapes},
    {"BroadcastTo", broadcast_to},
    {"Cast", cast_elements},
    {"CheckNumerics", pass_through},
    {"Concat", concat_inputs},
    {"ConcatV2", concat_inputs},
    {"DepthToSpace", shuffle_blocks},
    {"EnsureShape", pass_through},
    {"ExpandDims", expand_dims},
    {"ExtractImagePatches", extract_patches},
    {"Fill", fill_shape},
    {"Identity", pass_through},
    {"IdentityN", pass_all_through},
    {"MirrorPad", pad_edges},
    {"OnesLike", fill_like},
    {"Pack", pack_inputs},
    {"Pad", pad_edges},
    {"PadV2", pad_edges},
    {"PreventGradient", pass_through},
    {"Range", same_array_op},
    {"Rank", measure_each},
    {"Reshape", reshape_exactly},
    {"Shape", measure_each},
    {"ShapeN", measure_each},
    {"Size", measure_each},
    {"Snapshot", pass_through},
    {"SpaceToBatchND", same_array_op},
    {"SpaceToDepth", shuffle_blocks},
    {"Split", split_evenly},
    {"SplitV", split_by_sizes},
    {"Squeeze", squeeze_axes},
    {"StopGradient", pass_through},
    {"Tile", same_array_op},
    {"Transpose", transpose_axes},
    {"Unpack", unpack_input},
    {"ZerosLike", fill_like},
};

}  // namespace

TensorFlowTable tensorflow_arrays_table() { return kArrayRows; }

}  // namespace tinfer
