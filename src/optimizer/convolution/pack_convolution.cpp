// Moves convolutions to the tuned kernels.
#include <type_traits>
#include <utility>

#include "kernels/winograd.hpp"
#include "ops/shape/transpose.hpp"
#include "ops/spatial/conv.hpp"
#include "ops/spatial/conv_transpose.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

/// A window with the kernel and its spacing, but no image.
kernels::Window taps_of(const Geometry& geometry) {
  kernels::Window window{.rank = geometry.rank()};
  for (int axis = 0; axis < window.rank; ++axis) {
    window.axes[axis] = {
        .kernel = geometry.kernel[axis], .stride = geometry.stride(axis), .dilation = geometry.dilation(axis)};
  }
  return window;
}

template <class Plain>
void pack_filter_of(Patch& patch, const Node& node, Plain conv) {
  if (conv.geometry.format != DataFormat::nhwc || !kTunedImageTypes.contains(patch.fact(node.input(0)).dtype)) return;
  const auto shape = patch.fact(node.input(1)).static_shape();
  if (!shape || shape->product() == 0) return;
  conv.geometry.kernel.assign(shape->begin() + 2, shape->end());
  kernels::Filter filter{.groups = conv.groups,
                         .inputs = (*shape)[1],
                         .outputs = (*shape)[0] / conv.groups,
                         .taps = shape->product(2, shape->rank())};
  const auto replace = [&](const OpPtr& pack, const OpPtr& packed) {
    patch.replace(node.output(), patch.add(packed, {node.input(0), patch.add(pack, {node.input(1)}), node.input(2)}));
  };
  if constexpr (std::is_same_v<Plain, ConvTranspose>) {
    std::swap(filter.inputs, filter.outputs);
    replace(make_op<PackTransposedFilter>(conv.geometry, filter), make_op<PackedConvTranspose>(conv.geometry, filter));
  } else {
    filter.winograd = kernels::may_suit_winograd(taps_of(conv.geometry));
    replace(make_op<PackFilter>(filter), make_op<PackedConv>(conv.geometry, filter));
  }
}

}  // namespace

void pack_convolution(Patch& patch, const Node& node) {
  if (const auto* conv = node.as<Conv>()) return pack_filter_of(patch, node, *conv);
  if (const auto* conv = node.as<ConvTranspose>()) pack_filter_of(patch, node, *conv);
}

void pack_stored_filter(Patch& patch, const Node& node) {
  const auto* pack = node.as<PackFilter>();
  const Node* source = pack && pack->filter().is_product() ? patch.graph().producer(node.input(0)) : nullptr;
  if (!source || !source->as<Transpose>() || patch.fact(source->output()).rank() != 4) return;
  const Ints perm = source->as<Transpose>()->perm(4);
  if (perm != Ints{0, 3, 1, 2} && perm != Ints{3, 2, 0, 1}) return;
  const auto order = perm[0] == 0 ? kernels::WeightOrder::oti : kernels::WeightOrder::tio;
  patch.replace(node.output(),
                patch.add(make_op<PackFilter>(pack->filter(), order), {source->input(0), node.input(1)}));
}

}  // namespace tinfer
