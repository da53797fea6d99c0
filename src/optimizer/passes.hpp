// The rewrites that the optimizer runs. optimizer.cpp has their order.
#pragma once

#include "optimizer/pass.hpp"

namespace tinfer {

// simplify/: forms that need no choice of kernel.

/// Replaces an If whose condition is known by the nodes of its branch.
void inline_known_branches(Graph& graph);
/// Replaces a small value that analysis has worked out, as numbers or as expressions, by a constant.
void fold_known_values(Patch& patch, const Node& node);
/// An ImplicitConv or an ImplicitConvTranspose becomes the operator whose attributes say what its shapes imply.
void state_convolutions(Patch& patch, const Node& node);
/// Replaces an Einsum by the transpositions, sums and matrix products that compute it.
void lower_einsum(Patch& patch, const Node& node);
/// Bypasses a node whose output is its input: Identity, Dropout, a Slice of everything and the like.
void remove_no_ops(Patch& patch, const Node& node);
/// Turns two transposes into one, or none.
void merge_transposes(Patch& patch, const Node& node);
/// A convolution between views that add a spatial axis and take it away, as in a Conv1D, does without that axis.
void drop_unit_window_axis(Patch& patch, const Node& node);
/// A convolution between SpaceToBatchND and BatchToSpaceND becomes a dilated one.
void recognize_dilation(Patch& patch, const Node& node);
/// Turns a chain of Reshape, Flatten, Squeeze and Unsqueeze into one Reshape.
void merge_views(Patch& patch, const Node& node);
/// Brings a bias next to its product, where it is added only after a view has split the columns, as into heads.
void add_bias_before_view(Patch& patch, const Node& node);
/// Computes in float32 what a model has in float16 or bfloat16, and rounds only where a half value is needed.
void widen_half_floats(Graph& graph);
/// Turns a Transpose that moves only axes of size 1 into a Reshape.
void view_unit_transposes(Patch& patch, const Node& node);

// recognize/: operators that exporters spell out.

/// Replaces a Loop over the cell of an RNN, GRU or LSTM by that operator.
void recognize_recurrent(Graph& graph);
/// Replaces the arithmetic of GELU, SiLU, hard-swish or Mish by one operator.
void recognize_activations(Patch& patch, const Node& node);
/// Replaces the arithmetic of a layer, RMS or instance normalisation by one operator.
void recognize_norms(Patch& patch, const Node& node);

// convolution/: the layout of images, and the fusions around a convolution.

/// Moves a Pad of zeros into the convolution or pool after it.
void fuse_zero_padding(Patch& patch, const Node& node);
/// Gives convolutions, pools and the operators between them the channels-last format, with transposes at the edges.
void move_to_channels_last(Patch& patch, const Node& node);
/// Turns a channel shuffle, with the concatenations before it and the slices after it, into one copy of each channel.
void merge_channel_moves(Patch& patch, const Node& node);
/// Turns a channels-last convolution or pool that has no fast kernel into two steps that have.
void split_slow_windows(Patch& patch, const Node& node);
/// Moves a channels-last convolution to the tuned kernels, with its weights packed at load.
void pack_convolution(Patch& patch, const Node& node);
/// Moves an average pool that shrinks the image ahead of the pointwise convolution before it.
void pool_before_convolution(Patch& patch, const Node& node);
/// Lets a stem, or a light convolution that stands alone, read its channels-first input as it is. A stem also takes in
/// a strided maximum after it.
void read_planes(Patch& patch, const Node& node);
/// Joins a packed depthwise convolution with the pointwise ones before and after it.
void fuse_separable_convolutions(Patch& patch, const Node& node);
/// Moves the average of a depthwise convolution into it, and a gate on the channels into the pointwise one after it.
void fuse_squeeze_excite(Patch& patch, const Node& node);
/// A Mul and an Add by a number for each channel of a channels-last image, before an activation, become a BatchNorm.
void recognize_batch_norm(Patch& patch, const Node& node);
/// Moves an activation into the batch normalisation before it, where no convolution has taken in both.
void fuse_batch_norm_activation(Patch& patch, const Node& node);
/// Moves a batch normalisation, with its activation, any Concat before it and any average pool after it, into the
/// pointwise convolution that follows.
void fuse_convolution_prologue(Patch& patch, const Node& node);
/// Lets the convolutions before a Concat of channels write straight into its result.
void join_convolutions(Patch& patch, const Node& node);
/// Packs a filter straight from TensorFlow's or TFLite's order of axes, with no transpose before it.
void pack_stored_filter(Patch& patch, const Node& node);

// products/: matrix products and attention.

/// As `fuse_attention`, where the operands of both products are quantised. They are then multiplied as bytes.
void fuse_quantized_attention(Patch& patch, const Node& node);
/// Moves the choice of one position, such as a classifier's first token, before the operators that work row by row.
void select_rows_early(Graph& graph);
/// Replaces two products around a softmax, with the scaling and the moves of data that they need, by one operator.
void fuse_attention(Patch& patch, const Node& node);
/// Moves matrix products and recurrent operators to the GEMM kernel, with their weights packed at load.
void pack_weights(Patch& patch, const Node& node);
/// Computes the queries, keys and values of an attention by one product.
void merge_attention_projections(Patch& patch, const Node& node);

// quantized/: whatever stays in codes.

/// Dequantises only the rows that are read from a table, such as embeddings.
void gather_before_dequantizing(Patch& patch, const Node& node);
/// Restates a QLinearMatMul as a product of dequantised operands, which is the form that the next passes know.
void expand_qlinear_matmul(Patch& patch, const Node& node);
/// Lets an operator that only picks or joins elements work on codes, instead of on dequantised numbers.
void move_codes(Patch& patch, const Node& node);
/// Bypasses a DequantizeLinear and a QuantizeLinear that undoes it.
void remove_requantization(Patch& patch, const Node& node);
/// Moves a product of dequantised operands, or one whose integer sums are cast to floats, to the integer GEMM.
void recognize_quantized_products(Patch& patch, const Node& node);
/// Moves a scale, a bias, a residual, an activation or a QuantizeLinear into the quantised product before it.
void fuse_quantized_epilogue(Patch& patch, const Node& node);
/// Turns a convolution of dequantised codes into a QuantizedConv. Moves into such an operator the scales, bias, batch
/// normalisation, residual, activation and quantisation that follow it.
void fuse_quantized_convolution(Patch& patch, const Node& node);
/// Packs the weights of a convolution of codes at load.
void pack_quantized_convolution(Patch& patch, const Node& node);
/// Keeps quantised weights at their own width, for a product with floats.
void pack_block_weights(Patch& patch, const Node& node);
/// Keeps the half-precision weights of a decoder in 16 bits, since memory bounds its products of one row.
void keep_weights_half(Graph& graph);
/// Moves a bias, a residual, an activation or a gate into the product with such weights before it.
void fuse_block_epilogue(Patch& patch, const Node& node);
/// Packs the weights of an integer matrix product at load.
void pack_integer_weights(Patch& patch, const Node& node);
/// Replaces any elementwise function from one tensor of codes to another by a table.
void tabulate_codes(Patch& patch, const Node& node);
/// Lets a sum, a product, a batch normalisation or an average read and write codes.
void compute_on_codes(Patch& patch, const Node& node);
/// The same, and also a DequantizeLinear that no other pass has found a use for.
void dequantize_in_product(Patch& patch, const Node& node);
/// Moves a sum of codes, or a table, into the quantised convolution before it.
void fuse_codes_after_convolution(Patch& patch, const Node& node);

// The passes of this folder, each of which serves several subjects.

/// Moves a batch normalisation, a scale, a bias, a residual or an activation into the packed convolution before it.
void fuse_convolution_epilogue(Patch& patch, const Node& node);
/// Only for Precision::bf16: rounds the operands of a packed convolution to bfloat16.
void convolve_in_bf16(Patch& patch, const Node& node);
/// Moves a batch normalisation, a scale, a bias, a residual or an activation into the packed product before it.
void fuse_matmul_epilogue(Patch& patch, const Node& node);
/// The same for matrix products, recurrent operators and attention.
void multiply_in_bf16(Patch& patch, const Node& node);
/// Gathers each run of float32 elementwise nodes into one operator, whose intermediate values stay in the cache.
void fuse_elementwise_chains(Graph& graph);

}  // namespace tinfer
