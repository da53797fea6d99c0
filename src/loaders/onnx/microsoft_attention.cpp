// ONNX Runtime's attention operators. All of them end in the standard's Attention, with its cache and its kernel.

#include "core/error.hpp"
#include "loaders/onnx/microsoft.hpp"
#include "ops/attention/padding_mask.hpp"

namespace tinfer {
namespace {

// The registry's names for the standard's operators with the few liberties that these need.
constexpr std::string_view kAttentionCore = "com.microsoft.Attention";
constexpr std::string_view kRotaryCore = "com.microsoft.RotaryEmbedding";

struct AttentionOperands {
  ValueId queries = kNoValue;
  ValueId keys = kNoValue;
  ValueId values = kNoValue;
  ValueId mask = kNoValue;
  ValueId past_keys = kNoValue;
  ValueId past_values = kNoValue;
  ValueId lengths = kNoValue;
  ValueId total = kNoValue;
  ValueId sinks = kNoValue;

  ValueIds list() const { return {queries, keys, values, mask, past_keys, past_values, lengths, total, sinks}; }
};

int64_t positive_attribute(const OnnxNode& node, std::string_view name) {
  const auto value = node.attributes.get<int64_t>(name);
  require(value > 0 && value <= kMaxSymbolValue, "the attribute '{}' is {}, expected a positive number", name, value);
  return value;
}

Attributes attention_attributes(const OnnxNode& node, int64_t query_heads, int64_t key_heads, bool causal) {
  Attributes attributes{{"q_num_heads", query_heads}, {"kv_num_heads", key_heads}, {"is_causal", int64_t{causal}}};
  if (const auto scale = node.attributes.get<float>("scale", 0); scale != 0) attributes.set("scale", scale);
  return attributes;
}

ValueId split_heads(Builder& b, ValueId x, int64_t heads) { return b("Reshape", {x, b.ints({0, 0, heads, -1})}); }
ValueId join_heads(Builder& b, ValueId x) { return b("Reshape", {x, b.ints({0, 0, -1})}); }

ValueId part_along(Builder& b, ValueId x, int64_t axis, int64_t index) {
  return b("Gather", {x, b.constant(Tensor::scalar(index))}, {{"axis", axis}});
}

// Attention and MultiHeadAttention.

/// Attends with the node's padding mask and bias, which are its inputs at those indices.
ValueIds attend_with_masks(Builder& b, const OnnxNode& node, AttentionOperands operands, size_t mask, size_t bias,
                           int output_count) {
  const auto filter = node.attributes.get<float>("mask_filter_value", -10000);
  operands.mask = node.optional_input(bias);
  if (node.has_input(mask)) {
    const ValueId padding =
        b(make_op<PaddingMask>(filter), {node.input(mask), operands.queries, operands.keys, operands.past_keys});
    operands.mask = node.has_input(bias) ? b("Add", {padding, b("CastLike", {operands.mask, padding})}) : padding;
  }
  const int64_t heads = positive_attribute(node, "num_heads");
  Attributes attributes = attention_attributes(node, heads, heads, node.attributes.get<bool>("unidirectional", false));
  attributes.set("qk_matmul_output_mode", 2);
  return b.add(kAttentionCore, operands.list(), attributes, output_count);
}

/// The same for queries, keys and values, with an optional past that holds both keys and values.
ValueIds attend_to_projections(Builder& b, const OnnxNode& node, const ValueIds& parts, size_t mask, size_t past,
                               size_t bias) {
  AttentionOperands operands{.queries = parts[0], .keys = parts[1], .values = parts[2]};
  if (node.has_input(past)) {
    operands.past_keys = part_along(b, node.input(past), 0, 0);
    operands.past_values = part_along(b, node.input(past), 0, 1);
  }
  ValueIds outputs = attend_with_masks(b, node, operands, mask, bias, node.output_count > 1 ? 3 : 1);
  if (node.output_count == 1) return outputs;
  const auto stacked = [&](ValueId x) { return b("Unsqueeze", {x, b.ints({0})}); };
  return {outputs[0], b("Concat", {stacked(outputs[1]), stacked(outputs[2])}, {{"axis", 0}})};
}

ValueIds expand_microsoft_attention(Builder& b, OnnxNode& node) {
  enum Input : uint8_t { kX, kWeights, kBias, kMask, kPast, kAttentionBias, kPastLength };
  node.expect_inputs(kPastLength + 1);
  refuse_input(node, kPastLength, "past_sequence_length");
  refuse_attribute(node, "past_present_share_buffer", 0);
  refuse_attribute(node, "do_rotary", 0);
  node.attributes.find<int64_t>("rotary_embedding_dim");
  const auto sizes = node.attributes.get<Ints>("qkv_hidden_sizes", {});
  const ValueId weights = node.input(kWeights);
  // Dividing the weights, which is done at load, saves dividing the projection in each run.
  ValueIds parts = sizes.empty() ? b.add("Split", {weights}, {{"axis", -1}, {"num_outputs", 3}}, 3)
                                 : b.add("Split", {weights, b.ints(sizes)}, {{"axis", -1}}, 3);
  ValueId start = b.ints({0});
  for (ValueId& part : parts) {
    const ValueId end = b("Add", {start, size_of_axis(b, part, -1)});
    part = b("MatMul", {node.input(kX), part});
    if (node.has_input(kBias)) part = b("Add", {part, b("Slice", {node.input(kBias), start, end})});
    start = end;
  }
  return attend_to_projections(b, node, parts, kMask, kPast, kAttentionBias);
}

ValueIds expand_quantized_attention(Builder& b, OnnxNode& node) {
  enum Input : uint8_t { kX, kWeights, kBias, kXScale, kWeightScale, kMask, kXZero, kWeightZero, kPast, kAbsent };
  node.expect_inputs(kPast + 1);
  refuse_attribute(node, "past_present_share_buffer", 0);
  refuse_attribute(node, "do_rotary", 0);
  const ValueId product =
      multiply_codes(b, {node.input(kX), node.input(kXScale), node.optional_input(kXZero)},
                     {node.input(kWeights), node.input(kWeightScale), node.optional_input(kWeightZero)});
  const ValueIds parts = b.add("Split", {plus_input(b, product, node, kBias)}, {{"axis", -1}, {"num_outputs", 3}}, 3);
  return attend_to_projections(b, node, parts, kMask, kPast, kAbsent);
}

/// Adds the part of `bias` from `start` on. Keys and values of rank 4 come from a cache, and have had theirs.
ValueId with_projection_bias(Builder& b, ValueId x, ValueId bias, ValueId start) {
  const ValueId part = b("Slice", {bias, start, b("Add", {start, size_of_axis(b, x, -1)})});
  const ValueId is_fresh = b("Equal", {b("Shape", {b("Shape", {x})}), b.ints({3})});
  return b("Add", {x, b("Where", {is_fresh, part, b.number(0, part)})});
}

ValueIds expand_multi_head_attention(Builder& b, OnnxNode& node) {
  enum Input : uint8_t { kQ, kK, kV, kBias, kMask, kAttentionBias, kPastKeys, kPastValues, kPastLength, kBeams };
  node.expect_inputs(kBeams + 1);
  refuse_input(node, kPastLength, "past_sequence_length");
  refuse_input(node, kBeams, "cache_indirection");
  // The last of the three that is given holds those after it too, as [batch, position, head, part, feature].
  const size_t last = node.has_input(kV) ? kV : node.has_input(kK) ? kK : kQ;
  ValueIds parts;
  ValueId bias_start = b.ints({0});
  for (const size_t index : {kQ, kK, kV}) {
    const bool packed = last != kV && index >= last;
    ValueId part = packed ? join_heads(b, part_along(b, node.input(last), 3, static_cast<int64_t>(index - last)))
                          : node.input(index);
    if (node.has_input(kBias)) part = with_projection_bias(b, part, node.input(kBias), bias_start);
    parts.push_back(part);
    bias_start = b("Add", {bias_start, size_of_axis(b, parts[kQ], -1)});
  }
  const AttentionOperands operands{.queries = parts[kQ],
                                   .keys = parts[kK],
                                   .values = parts[kV],
                                   .past_keys = node.optional_input(kPastKeys),
                                   .past_values = node.optional_input(kPastValues)};
  return attend_with_masks(b, node, operands, kMask, kAttentionBias, std::min(node.output_count, 4));
}

// GroupQueryAttention.

class GroupQueryExpansion {
 public:
  GroupQueryExpansion(Builder& b, const OnnxNode& node)
      : b_(b),
        node_(node),
        query_heads_(positive_attribute(node, "num_heads")),
        key_heads_(positive_attribute(node, "kv_num_heads")) {}

  ValueIds add() {
    refuse_other_caches();
    take_operands();
    normalize(operands_.queries, query_heads_, kQueryNorm, "q_norm_epsilon");
    normalize(operands_.keys, key_heads_, kKeyNorm, "k_norm_epsilon");
    rotate();
    return b_.add(kAttentionCore, operands_.list(), attributes(), std::min(node_.output_count, 4));
  }

 private:
  enum Input : uint8_t {
    kQ,
    kK,
    kV,
    kPastKeys,
    kPastValues,
    kLastPositions,
    kTotal,
    kCosines,
    kSines,
    kPositions,
    kBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm,
    kQueryLengths
  };

  void refuse_other_caches() const {
    node_.expect_inputs(kQueryLengths + 1);
    refuse_input(node_, kKeyScale, "k_scale");
    refuse_input(node_, kValueScale, "v_scale");
    refuse_input(node_, kQueryLengths, "query_seqlens");
    refuse_attribute(node_, "sliding_window_cache", 0);
    refuse_attribute(node_, "kv_cache_bit_width", 0);
    for (const std::string_view name : {"k_quant_type", "v_quant_type"}) node_.attributes.choice<int>(name, {"NONE"});
  }

  void take_operands() {
    ValueIds parts{node_.input(kQ), node_.optional_input(kK), node_.optional_input(kV)};
    if (!node_.has_input(kK) && !node_.has_input(kV)) {
      const ValueId heads = split_heads(b_, parts[kQ], query_heads_ + 2 * key_heads_);
      parts = b_.add("Split", {heads, b_.ints({query_heads_, key_heads_, key_heads_})}, {{"axis", 2}}, 3);
      for (ValueId& part : parts) part = join_heads(b_, part);
    }
    const ValueId last_positions = b_("Reshape", {node_.input(kLastPositions), b_.ints({-1})});
    operands_ = {.queries = parts[kQ],
                 .keys = parts[kK],
                 .values = parts[kV],
                 .mask = node_.optional_input(kBias),
                 .past_keys = node_.optional_input(kPastKeys),
                 .past_values = node_.optional_input(kPastValues),
                 .lengths = b_("Add", {b_.cast(last_positions, DType::int64), b_.ints({1})}),
                 .total = node_.input(kTotal),
                 .sinks = node_.optional_input(kSinks)};
    // The default is -1, which also means no.
    if (node_.attributes.get<int64_t>("smooth_softmax", 0) == 1 && operands_.sinks == kNoValue) {
      operands_.sinks = b_("Expand", {b_.number(0, operands_.queries), b_.ints({query_heads_})});
    }
  }

  void normalize(ValueId& x, int64_t heads, Input scale, std::string_view own_epsilon) const {
    const auto epsilon =
        node_.attributes.get<float>(own_epsilon, node_.attributes.get<float>("qk_norm_epsilon", 1e-6F));
    if (!node_.has_input(scale)) return;
    x = join_heads(b_, b_("RMSNormalization", {split_heads(b_, x, heads), node_.input(scale)}, {{"epsilon", epsilon}}));
  }

  void rotate() {
    const auto interleaved = node_.attributes.get<int64_t>("rotary_interleaved", 0);
    if (!node_.attributes.get<bool>("do_rotary", false)) return;
    // A padded prompt is longer than its sequence, and starts at 0.
    const ValueId past = b_("Sub", {operands_.lengths, size_of_axis(b_, operands_.queries, 1)});
    const ValueId positions = node_.has_input(kPositions) ? node_.input(kPositions) : b_("Max", {past, b_.ints({0})});
    const auto rotated = [&](ValueId x, int64_t heads) {
      return b_(kRotaryCore, {x, node_.input(kCosines), node_.input(kSines), positions},
                {{"num_heads", heads}, {"interleaved", interleaved}});
    };
    operands_.queries = rotated(operands_.queries, query_heads_);
    operands_.keys = rotated(operands_.keys, key_heads_);
  }

  Attributes attributes() const {
    const Attributes& own = node_.attributes;
    Attributes attributes = attention_attributes(node_, query_heads_, key_heads_, own.get<bool>("causal", true));
    attributes.set("softcap", own.get<float>("softcap", 0));
    // This window counts the query's own position.
    if (const auto window = own.get<int64_t>("local_window_size", -1); window != -1) {
      attributes.set("left_window_size", positive_attribute(node_, "local_window_size") - 1);
    }
    const auto stage = own.get<int64_t>("qk_output", 0);
    require(stage >= 0 && stage <= 2, "the attribute 'qk_output' is {}, expected 0 to 2", stage);
    attributes.set("qk_matmul_output_mode", stage + 1);
    return attributes;
  }

  Builder& b_;
  const OnnxNode& node_;
  int64_t query_heads_;
  int64_t key_heads_;
  AttentionOperands operands_;
};

ValueIds expand_group_query_attention(Builder& b, OnnxNode& node) { return GroupQueryExpansion(b, node).add(); }

ValueIds expand_microsoft_rotary_embedding(Builder& b, OnnxNode& node) {
  node.expect_inputs(4);
  refuse_attribute(node, "is_packed_batching", 0);
  node.attributes.remove("is_packed_batching");
  node.attributes.remove("scale");  // It is already in the tables of cosines and sines.
  return {b(kRotaryCore, {node.input(0), node.input(2), node.input(3), node.input(1)}, node.attributes)};
}

constexpr MicrosoftOperator kAttentionOperators[] = {
    {"Attention", expand_microsoft_attention},
    {"GroupQueryAttention", expand_group_query_attention},
    {"MultiHeadAttention", expand_multi_head_attention},
    {"QAttention", expand_quantized_attention, {DType::int8, DType::uint8}},
    {"RotaryEmbedding", expand_microsoft_rotary_embedding},
};

}  // namespace

MicrosoftOperators microsoft_attention_operators() { return kAttentionOperators; }

}  // namespace tinfer
