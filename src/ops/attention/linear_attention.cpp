#include "kernels/linear_attention.hpp"

#include "core/error.hpp"
#include "kernels/unary.hpp"
#include "ops/attention/heads.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

class LinearAttention final : public WideningOp {
 public:
  explicit LinearAttention(const Attributes& attributes)
      : query_heads_(head_count(attributes, "q_num_heads")),
        key_heads_(head_count(attributes, "kv_num_heads")),
        scale_(attributes.get<float>("scale", 0)),
        rule_(attributes.choice<Rule>("update_rule", {"gated_delta", "gated", "delta", "linear"})) {
    attributes.find<int64_t>("chunk_size");  // A hint that cannot change the answer.
  }

  std::string_view name() const override { return "LinearAttention"; }

  void rules(Rules& r) const override {
    constexpr DTypeSet kTypes = kHalfFloats | DTypeSet{DType::float32};
    const auto [q, k, v, past, decay, rate] = r.inputs<6>(3);
    const auto [y, present] = r.outputs<2>();
    require(!decay == (rule_ == Rule::delta || rule_ == Rule::linear),
            "'decay' goes with the gated rules, and no other");
    require(!rate == (rule_ == Rule::gated || rule_ == Rule::linear), "'beta' goes with the delta rules, and no other");
    r.one_of(q.dtype, kTypes);
    r.one_of(past.dtype, kTypes);
    r.equal(present.dtype, past ? past.dtype : q.dtype);
    r.equal(q.rank, 3);
    for (const Term& term : {k, v, decay, rate, y}) {
      r.equal(term.dtype, q.dtype);
      r.equal(term.rank, 3);
      for (const int axis : {0, 1}) r.equal(term.shape[axis], q.shape[axis]);
    }
    r.given(q.shape, k.shape, v.shape, [&](const Dims& q_shape, const Dims& k_shape, const Dims& v_shape) {
      const HeadSizes keys = head_sizes(r, k_shape, key_heads_);
      const HeadSizes values = head_sizes(r, v_shape, key_heads_);
      relate_heads(r, head_sizes(r, q_shape, query_heads_), keys, values);
      r.equal(y.shape[2], query_heads_ * values.features);
      for (const Term& state : {past, present})
        r.equal(state.shape, {keys.batch, keys.heads, keys.features, values.features});
      if (rate) r.broadcasts_to(rate.shape[2], keys.heads);
      if (decay) r.broadcasts_to(head_sizes(r, *decay.shape.get(), key_heads_).features, keys.features);
    });
  }

 private:
  enum class Rule : uint8_t { gated_delta, gated, delta, linear };
  enum Input : uint8_t { kQueries, kKeys, kValues, kPast, kDecay, kRate };

  /// The part of a [batch, step, feature] tensor that belongs to one key head. A single feature serves all heads.
  template <class T>
  kernels::Stepped<T> share(T* data, const Shape& shape, int64_t index) const {
    const int64_t head = index % key_heads_;
    return {.data = data + index / key_heads_ * shape[1] * shape[2] + head * (shape[2] / key_heads_),
            .stride = shape[2]};
  }

  kernels::Stepped<const float> share(const Tensor& tensor, int64_t index) const {
    return tensor.defined() ? share(tensor.data<float>(), tensor.shape(), index) : kernels::Stepped<const float>();
  }

  void compute(Context& c) const override {
    const Scratch::Frame frame(c.pool().scratch());
    Tensor decays;
    if (c.has_input(kDecay)) {
      const Tensor& logarithms = c.input(kDecay);
      decays = Tensor::view(DType::float32, logarithms.shape(), c.pool().scratch().take<float>(logarithms.size()));
      kernels::unary(c.pool(), {.kind = kernels::UnaryFunction::Kind::exp}, logarithms, decays);
    }
    const Tensor rates = c.has_input(kRate) ? c.input(kRate) : Tensor();
    const Shape& shape = c.input(kKeys).shape();
    const int64_t key_features = shape[2] / key_heads_;
    const int64_t value_features = c.input(kValues).shape()[2] / key_heads_;
    const int64_t state = key_features * value_features;
    const float* past = c.optional_data(kPast);
    float* present = c.has_output(1) ? c.output(1).data<float>() : nullptr;
    Tensor& y = c.output();
    c.pool().for_ranges(
        shape[0] * key_heads_, (shape[1] + 1) * state, [&](int64_t begin, int64_t end, Scratch& scratch) {
          for (int64_t index = begin; index < end; ++index) {
            kernels::attend_linearly(
                {.steps = shape[1],
                 .key_features = key_features,
                 .value_features = value_features,
                 .readers = query_heads_ / key_heads_,
                 .queries = share(c.input(kQueries), index),
                 .keys = share(c.input(kKeys), index),
                 .values = share(c.input(kValues), index),
                 .decays = share(decays, index),
                 .decay_per_feature = decays.defined() && decays.shape()[2] != key_heads_,
                 .rates = share(rates, index),
                 .scale = scale_ != 0 ? scale_ : static_cast<float>(default_attention_scale(key_features)),
                 .past = past ? past + index * state : nullptr,
                 .present = present ? present + index * state : nullptr,
                 .outputs = share(y.data<float>(), y.shape(), index)},
                scratch);
          }
        });
  }

  int64_t query_heads_;
  int64_t key_heads_;
  float scale_;  ///< 0 for the default.
  Rule rule_;
};

}  // namespace

void register_linear_attention(Registry& registry) { registry.add<LinearAttention>("LinearAttention"); }

}  // namespace tinfer
