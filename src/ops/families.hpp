// Each file of operators registers its own. They are listed explicitly because a static library would drop objects
// that only register themselves.
#pragma once

#include "ops/registry.hpp"

namespace tinfer {

void register_reshape(Registry& registry);
void register_transpose(Registry& registry);
void register_concat(Registry& registry);
void register_slice(Registry& registry);
void register_pad(Registry& registry);
void register_repeat(Registry& registry);
void register_sizes(Registry& registry);
void register_range(Registry& registry);
void register_mask(Registry& registry);
void register_gather(Registry& registry);
void register_scatter(Registry& registry);
void register_one_hot(Registry& registry);
void register_per_sample(Registry& registry);
void register_top_k(Registry& registry);
void register_unique(Registry& registry);
void register_non_zero(Registry& registry);
void register_cumulative(Registry& registry);
void register_loss(Registry& registry);
void register_determinant(Registry& registry);
void register_einsum(Registry& registry);
void register_if(Registry& registry);
void register_loop(Registry& registry);
void register_scan(Registry& registry);
void register_sequence(Registry& registry);
void register_list(Registry& registry);
void register_batch_blocks(Registry& registry);
void register_optional(Registry& registry);
void register_unary(Registry& registry);
void register_binary(Registry& registry);
void register_cast(Registry& registry);
void register_reduce(Registry& registry);
void register_softmax(Registry& registry);
void register_batch_norm(Registry& registry);
void register_group_norm(Registry& registry);
void register_layer_norm(Registry& registry);
void register_lp_norm(Registry& registry);
void register_global_pools(Registry& registry);
void register_lrn(Registry& registry);
void register_matmul(Registry& registry);
void register_attention(Registry& registry);
void register_flex_attention(Registry& registry);
void register_linear_attention(Registry& registry);
void register_rotary_embedding(Registry& registry);
void register_causal_conv(Registry& registry);
void register_quantize(Registry& registry);
void register_integer_matmul(Registry& registry);
void register_integer_conv(Registry& registry);
void register_recurrent(Registry& registry);
void register_encoders(Registry& registry);
void register_maps(Registry& registry);
void register_strings(Registry& registry);
void register_string_splits(Registry& registry);
void register_tfidf(Registry& registry);
void register_random(Registry& registry);
void register_image_decoder(Registry& registry);
void register_conv(Registry& registry);
void register_pool(Registry& registry);
void register_conv_transpose(Registry& registry);
void register_deform_conv(Registry& registry);
void register_unpool(Registry& registry);
void register_resize(Registry& registry);
void register_grid_sample(Registry& registry);
void register_roi_pools(Registry& registry);
void register_center_crop_pad(Registry& registry);
void register_non_max_suppression(Registry& registry);
void register_fourier(Registry& registry);
void register_windows(Registry& registry);

}  // namespace tinfer
