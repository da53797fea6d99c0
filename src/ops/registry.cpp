#include "ops/registry.hpp"

#include "core/error.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

Registry make_builtin_registry() {
  Registry registry;
  register_reshape(registry);
  register_transpose(registry);
  register_concat(registry);
  register_slice(registry);
  register_pad(registry);
  register_repeat(registry);
  register_sizes(registry);
  register_range(registry);
  register_mask(registry);
  register_gather(registry);
  register_scatter(registry);
  register_one_hot(registry);
  register_per_sample(registry);
  register_top_k(registry);
  register_unique(registry);
  register_non_zero(registry);
  register_cumulative(registry);
  register_loss(registry);
  register_determinant(registry);
  register_einsum(registry);
  register_if(registry);
  register_loop(registry);
  register_scan(registry);
  register_sequence(registry);
  register_list(registry);
  register_batch_blocks(registry);
  register_optional(registry);
  register_unary(registry);
  register_binary(registry);
  register_cast(registry);
  register_reduce(registry);
  register_softmax(registry);
  register_batch_norm(registry);
  register_group_norm(registry);
  register_layer_norm(registry);
  register_lp_norm(registry);
  register_global_pools(registry);
  register_lrn(registry);
  register_matmul(registry);
  register_attention(registry);
  register_flex_attention(registry);
  register_linear_attention(registry);
  register_rotary_embedding(registry);
  register_causal_conv(registry);
  register_quantize(registry);
  register_integer_matmul(registry);
  register_integer_conv(registry);
  register_recurrent(registry);
  register_encoders(registry);
  register_maps(registry);
  register_strings(registry);
  register_string_splits(registry);
  register_tfidf(registry);
  register_random(registry);
  register_image_decoder(registry);
  register_conv(registry);
  register_pool(registry);
  register_conv_transpose(registry);
  register_deform_conv(registry);
  register_unpool(registry);
  register_resize(registry);
  register_grid_sample(registry);
  register_roi_pools(registry);
  register_center_crop_pad(registry);
  register_non_max_suppression(registry);
  register_fourier(registry);
  register_windows(registry);
  return registry;
}

}  // namespace

OpPtr own(const Op* op) { return OpPtr(op); }

const Registry& Registry::builtin() {
  static const Registry kBuiltin = make_builtin_registry();
  return kBuiltin;
}

void Registry::add(std::string_view name, OpFactory factory) { factories_[std::string(name)] = std::move(factory); }

OpPtr Registry::create(std::string_view name, const Attributes& attributes) const {
  const auto entry = factories_.find(name);
  if (entry == factories_.end()) fail(ErrorCode::unsupported, "there is no operator named {}", name);
  return entry->second(attributes);
}

Strings Registry::names() const {
  Strings names;
  for (const auto& [name, factory] : factories_) names.push_back(name);
  return names;
}

}  // namespace tinfer
