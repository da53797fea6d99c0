// The attributes and the shape rules of Attention.
#include "ops/attention/attention.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "kernels/attention.hpp"
#include "ops/attention/attention_run.hpp"
#include "ops/attention/heads.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

int64_t window_size(const Attributes& attributes, std::string_view name) {
  const auto size = attributes.get<int64_t>(name, -1);
  require(size >= -1, "the attribute '{}' is {}, expected -1 or more", name, size);
  return std::min(size, kernels::KeyBand::kUnbounded);
}

/// For ONNX Runtime's operators it is `extended`. The keys and values may then have another rank than the queries, and
/// there are two more inputs: the length of the longest sequence, with which the lengths say where in the cache the new
/// positions go, and for each head the score of a sink.
class Attention final : public Op, public CacheReader, AttentionPorts {
 public:
  Attention(bool extended, const Attributes& attributes)
      : extended_(extended),
        settings_{.query_heads = head_count(attributes, "q_num_heads"),
                  .key_heads = head_count(attributes, "kv_num_heads"),
                  .scale = attributes.find<float>("scale"),
                  .softcap = attributes.get<float>("softcap", 0),
                  .left_window = window_size(attributes, "left_window_size"),
                  .right_window = window_size(attributes, "right_window_size")} {
    if (attributes.get<bool>("is_causal", false)) settings_.right_window = 0;
    const auto mode = attributes.get<int64_t>("qk_matmul_output_mode", 0);
    require(mode >= 0 && mode <= 3, "the attribute 'qk_matmul_output_mode' is {}, expected 0 to 3", mode);
    settings_.stage = static_cast<AttentionSettings::Stage>(mode);
    // The softmax is computed like everything else: in float32, or in float64 for such inputs.
    const auto precision = attributes.get<DType>("softmax_precision", DType::float32);
    require(kFloats.contains(precision), "the attribute 'softmax_precision' is {}, expected one of {}", precision,
            kFloats);
  }

  Attention(bool extended, const AttentionSettings& settings) : extended_(extended), settings_(settings) {}

  OpPtr in_bf16() const {
    AttentionSettings settings = settings_;
    settings.bf16 = true;
    return make_op<Attention>(extended_, settings);
  }

  std::string_view name() const override { return "Attention"; }
  std::string details() const override { return settings_.bf16 ? "bf16" : ""; }

  void rules(Rules& r) const override {
    if (!extended_) r.inputs<7>(3);
    const auto [q, k, v, mask, past_keys, past_values, lengths, longest, sinks] = r.inputs<9>(3);
    const auto [y, present_keys, present_values, scores] = r.outputs<4>();
    require(!past_keys == !past_values, "past_key and past_value must be given together");
    require(!past_keys || !lengths || longest, "nonpad_kv_seqlen cannot be given together with past_key");
    r.one_of(q.dtype, kFloats);
    r.one_of(v.dtype, kFloats);
    r.one_of(mask.dtype, kNumbers | kBool);
    r.equal(lengths.dtype, DType::int64);
    for (const Term& term : {k, past_keys, y, present_keys, scores}) r.equal(term.dtype, q.dtype);
    for (const Term& term : {past_values, present_values}) r.equal(term.dtype, v.dtype);
    r.equal(y.rank, q.rank);
    r.equal(v.rank, k.rank);
    if (!extended_) r.equal(k.rank, q.rank);
    r.one_of(longest.dtype, kIndices);
    r.equal(sinks.dtype, q.dtype);
    r.one_of(sinks.dtype, kHalfFloats | DTypeSet{DType::float32});
    for (const Term& term : {past_keys, past_values}) r.equal(term.rank, 4);
    r.at_least(mask.rank, 1);
    r.given(q.shape, k.shape, v.shape, [&](const Dims& q_shape, const Dims& k_shape, const Dims& v_shape) {
      const HeadSizes queries = head_sizes(r, q_shape, settings_.query_heads);
      const HeadSizes keys = head_sizes(r, k_shape, settings_.key_heads);
      const HeadSizes values = head_sizes(r, v_shape, settings_.key_heads);
      relate_heads(r, queries, keys, values);
      HeadSizes result = queries;
      result.features = values.features;
      r.equal(y.shape, q_shape.size() == 4 ? result.by_head() : result.by_position());
      r.equal(lengths.shape, {queries.batch});

      r.equal(past_keys.shape, {keys.batch, keys.heads, past_values.shape[2], keys.features});
      r.equal(past_values.shape, {keys.batch, keys.heads, past_keys.shape[2], values.features});
      r.equal(sinks.shape, {queries.heads});
      const auto relate_positions = [&](const Dim& total, const Dim& capacity) {
        r.equal(present_keys.shape, {keys.batch, keys.heads, capacity, keys.features});
        r.equal(present_values.shape, {keys.batch, keys.heads, capacity, values.features});
        r.equal(scores.shape, {queries.batch, queries.heads, queries.positions, total});
        r.given(mask.shape, [&](const Dims& shape) {
          r.broadcasts_to({shape.begin(), shape.end() - 1}, Dims{queries.batch, queries.heads, queries.positions});
          r.at_most(shape.back(), capacity);
        });
      };
      const Dim past = past_keys ? Dim(past_keys.shape[2]) : Dim(0);
      if (!longest) return relate_positions(past + keys.positions, past + keys.positions);
      // Stating unknown sizes would leave the rules unsettled, so it is done only while there are no others.
      if (!longest.fact().elements) relate_positions({}, {});
      r.given(longest.elements(), [&](const Dims& total) {
        require(total.size() == 1, "total_sequence_length has {} elements, expected 1", total.size());
        r.at_most(keys.positions, total[0]);
        relate_positions(total[0], max(total[0], past));
      });
    });
  }

  Dim flops(const Facts& inputs, const Facts& outputs) const override {
    const Dim past = inputs.size() > kPastKeys && inputs[kPastKeys].shape ? inputs[kPastKeys].dim(2) : 0;
    return 2 * (product(*inputs[0].shape) + product(*outputs[0].shape)) * (past + inputs[1].dim(-2));
  }

  void eval(Context& c) const override { eval_with(c, Caches::none()); }

  bool takes_cache(int input) const override {
    return input == kKeys || input == kValues || input == kPastKeys || input == kPastValues;
  }

  std::vector<Extension> extensions() const override {
    return {{.input = kPastKeys, .output = kPresentKeys, .axis = HeadLayout::kPosition},
            {.input = kPastValues, .output = kPresentValues, .axis = HeadLayout::kPosition}};
  }

  bool only_appends(const Context& c) const override { return attention_appends(c); }

  void eval_with(Context& c, const Caches& caches) const override {
    // Widening would make the outputs anew, and so lose a cache among them.
    const bool has_float32 = c.input(kKeys).dtype() == DType::float32 || c.input(kValues).dtype() == DType::float32;
    if (!caches.empty() && has_float32) {
      return run_attention(c, settings_, caches);
    }
    c.widened([&](Context& wide) { run_attention(wide, settings_, caches); });
  }

 private:
  bool extended_;
  AttentionSettings settings_;
};

}  // namespace

OpPtr attention_op_in_bf16(const Op& op) {
  const auto* attention = dynamic_cast<const Attention*>(&op);
  return attention ? attention->in_bf16() : nullptr;
}

void register_attention(Registry& registry) {
  registry.add<Attention>("Attention", false);
  registry.add<Attention>("com.microsoft.Attention", true);
}

}  // namespace tinfer
