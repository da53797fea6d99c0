// Old opsets whose meaning takes more than one of today's operators.

#include <algorithm>

#include "loaders/onnx/translation.hpp"
#include "ops/registry.hpp"

namespace tinfer {
namespace {

// The next two depend on ranks, which are not known while a model is being read.

// Its input with the axes from `axis` on made into one.
class MergeLastAxes final : public ViewOp {
 public:
  explicit MergeLastAxes(int64_t axis) : axis_(axis) {}

  std::string_view name() const override { return "MergeLastAxes"; }

  void rules(Rules& r) const override {
    const Term x = r.inputs<1>()[0];
    const Term y = r.output();
    r.equal(y.dtype, x.dtype);
    r.given(x.shape, [&](const Dims& shape) {
      const int axis = normalize_axis(axis_, std::ssize(shape));
      Dims merged(shape.begin(), shape.begin() + axis);
      merged.push_back(product(std::span(shape).subspan(axis)));
      r.equal(y.shape, merged);
    });
  }

 private:
  int64_t axis_;
};

// Its first input with axes of size 1 appended, so that it broadcasts against the second from `axis` on.
class AlignAxes final : public ViewOp {
 public:
  explicit AlignAxes(int64_t axis) : axis_(axis) {}

  std::string_view name() const override { return "AlignAxes"; }

  void rules(Rules& r) const override {
    const auto [x, other] = r.inputs<2>();
    const Term y = r.output();
    r.equal(y.dtype, x.dtype);
    r.given(x.shape, other.rank, [&](Dims shape, int rank) {
      const int64_t spanned = axis_ < 0 ? normalize_axis(axis_, rank) : std::min<int64_t>(axis_, rank);
      while (std::ssize(shape) < rank - spanned) shape.emplace_back(1);
      r.equal(y.shape, shape);
    });
  }

 private:
  int64_t axis_;
};

// Before NumPy's broadcasting, the second input matched a run of the first one's axes: by default the last ones.
ValueIds broadcast_from_axis(Builder& b, OnnxNode& node) {
  const bool broadcast = node.attributes.get<bool>("broadcast", false);
  if (const auto axis = node.attributes.find<int64_t>("axis"); axis && broadcast) {
    node.set_input(1, b(make_op<AlignAxes>(*axis), {node.input(1), node.input(0)}));
  }
  return add_as_it_is(b, node);
}

ValueIds prelu_by_channel(Builder& b, OnnxNode& node) {
  node.set_input(1, b(make_op<AlignAxes>(1), {node.input(1), node.input(0)}));
  return add_as_it_is(b, node);
}

// All the axes from `axis` on were normalised together.
ValueIds softmax_over_last_axes(Builder& b, OnnxNode& node) {
  const auto axis = node.attributes.get<int64_t>("axis", 1);
  const ValueId x = node.input(0);
  if (axis == -1) return add_as_it_is(b, node);
  return {b.reshape_like(b(node.op, {b(make_op<MergeLastAxes>(axis), {x})}), x)};
}

ValueIds dropout_with_float_mask(Builder& b, OnnxNode& node) {
  ValueIds outputs = add_as_it_is(b, node);
  if (outputs.size() > 1) outputs[1] = b("CastLike", {outputs[1], node.input(0)});
  return outputs;
}

// The scale and bias had one element for each group, not for each channel.
ValueIds group_norm_by_group(Builder& b, OnnxNode& node) {
  const ValueId channels = b("Shape", {node.input(0)}, {{"start", 1}, {"end", 2}});
  const ValueId group_size = b("Div", {channels, b.ints({node.attributes.get<int64_t>("num_groups")})});
  for (const size_t index : {1, 2}) {
    const ValueId column = b("Reshape", {node.input(index), b.ints({-1, 1})});
    node.set_input(index, b("Reshape", {b("Expand", {column, group_size}), channels}));
  }
  return add_as_it_is(b, node);
}

// A negative index was out of range, and did not count from the end.
ValueIds one_hot_from_zero(Builder& b, OnnxNode& node) {
  const ValueId indices = b.cast(node.input(0), DType::int64);
  const ValueId beyond = b.constant(Tensor::scalar<int64_t>(INT64_MAX));
  node.set_input(0, b("Where", {b("Less", {indices, b.number(0, indices)}), beyond, indices}));
  return add_as_it_is(b, node);
}

// It repeated along one axis. The count and the axis were inputs of any dtype.
ValueIds tile_one_axis(Builder& b, OnnxNode& node) {
  const auto as_list = [&](ValueId x) { return b("Reshape", {b.cast(x, DType::int64), b.ints({1})}); };
  const ValueId ones = b("Expand", {b.ints({1}), b("Shape", {b("Shape", {node.input(0)})})});
  return {b("Tile", {node.input(0), b("ScatterElements", {ones, as_list(node.input(2)), as_list(node.input(1))})})};
}

struct LegacyExpansion {
  std::string_view op;
  int64_t before_opset;
  Expansion expansion;
};

constexpr LegacyExpansion kLegacyExpansions[] = {
    {"Add", 7, broadcast_from_axis},
    {"And", 7, broadcast_from_axis},
    {"Div", 7, broadcast_from_axis},
    {"Dropout", 10, dropout_with_float_mask},
    {"Equal", 7, broadcast_from_axis},
    {"Greater", 7, broadcast_from_axis},
    {"GroupNormalization", 21, group_norm_by_group},
    {"Hardmax", 13, softmax_over_last_axes},
    {"Less", 7, broadcast_from_axis},
    {"LogSoftmax", 13, softmax_over_last_axes},
    {"Mul", 7, broadcast_from_axis},
    {"OneHot", 11, one_hot_from_zero},
    {"Or", 7, broadcast_from_axis},
    {"Pow", 7, broadcast_from_axis},
    {"PRelu", 7, prelu_by_channel},
    {"Softmax", 13, softmax_over_last_axes},
    {"Sub", 7, broadcast_from_axis},
    {"Tile", 6, tile_one_axis},
    {"Xor", 7, broadcast_from_axis},
};

}  // namespace

Expansion find_legacy_expansion(std::string_view op, int64_t opset) {
  for (const LegacyExpansion& entry : kLegacyExpansions) {
    if (opset < entry.before_opset && entry.op == op) return entry.expansion;
  }
  return nullptr;
}

}  // namespace tinfer
