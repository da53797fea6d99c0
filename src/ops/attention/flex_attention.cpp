#include "core/error.hpp"
#include "graph/evaluate.hpp"
#include "ops/attention/heads.hpp"
#include "ops/families.hpp"
#include "ops/math/softmax.hpp"

namespace tinfer {
namespace {

/// Attention whose scores and weights may each pass through a subgraph, which takes the whole matrix.
/// The attributes "score_mod" and "prob_mod" are the numbers of those subgraphs.
class FlexAttention final : public Op {
 public:
  explicit FlexAttention(const Attributes& attributes)
      : scale_(attributes.find<float>("scale")),
        precision_(attributes.find<DType>("softmax_precision")),
        score_subgraph_(attributes.find<int64_t>("score_mod")),
        weight_subgraph_(attributes.find<int64_t>("prob_mod")),
        captures_(attributes.get<int64_t>("captures", 0)) {
    require(!precision_ || kFloats.contains(*precision_), "the attribute 'softmax_precision' must be one of {}",
            kFloats);
    if (!score_subgraph_ && !weight_subgraph_) {
      unmodified_ = Registry::builtin().create("Attention", scale_ ? Attributes{{"scale", *scale_}} : Attributes());
    }
  }

  std::string_view name() const override { return "FlexAttention"; }

  void rules(Rules& r) const override {
    const std::vector<Term> inputs = r.all_inputs(kOperands);
    require(r.input_count() - kOperands == captures_, "expected {} inputs, got {}", kOperands,
            r.input_count() - captures_);
    const Term q = inputs[0];
    r.one_of(q.dtype, kFloats);
    for (const Term& term : {q, inputs[1], inputs[2], r.output()}) {
      r.equal(term.dtype, q.dtype);
      r.equal(term.rank, 4);
    }
    r.given(q.dtype, q.shape, inputs[1].shape, inputs[2].shape,
            [&](DType dtype, const Dims& a, const Dims& b, const Dims& c) {
              relate_heads(r, head_sizes(r, a, 0), head_sizes(r, b, 0), head_sizes(r, c, 0));
              r.equal(r.output().shape, {a[0], a[1], a[2], c[3]});
              Facts arguments{Fact::tensor(precision(dtype), {a[0], a[1], a[2], b[2]})};
              for (int index = kOperands; index < r.input_count(); ++index) arguments.push_back(inputs[index].fact());
              for (const auto& subgraph : {score_subgraph_, weight_subgraph_}) {
                if (subgraph) r.subgraph(static_cast<int>(*subgraph), arguments);
              }
            });
  }

  void eval(Context& c) const override {
    if (unmodified_) return unmodified_->eval(c);
    const DType dtype = c.input(0).dtype();
    const auto wide = [&](const Tensor& tensor) { return tensor.cast(widened(dtype)); };
    const double scale = scale_ ? *scale_ : default_attention_scale(c.input(0).shape()[3]);
    const Tensor scores = attention_scores(wide(c.input(0)), wide(c.input(1)), scale, c.pool()).cast(precision(dtype));
    const Tensor weights =
        evaluate(Softmax(Softmax::Kind::plain, {}), {modified(c, score_subgraph_, scores)}, c.pool());
    const Tensor y = mix_values(wide(modified(c, weight_subgraph_, weights)), wide(c.input(2)), c.pool());
    const Shape& queries = c.input(0).shape();
    c.set_output(0, y.cast(dtype).reshaped({queries[0], queries[1], queries[2], c.input(2).shape()[3]}));
  }

 private:
  static constexpr int kOperands = 3;

  static DType widened(DType dtype) { return dtype == DType::float64 ? dtype : DType::float32; }
  DType precision(DType dtype) const { return precision_.value_or(widened(dtype)); }

  static Tensor modified(Context& c, std::optional<int64_t> subgraph, const Tensor& matrix) {
    if (!subgraph) return matrix;
    std::vector<Value> arguments{matrix};
    for (int index = kOperands; index < c.input_count(); ++index) arguments.push_back(c.value(index));
    std::vector<Value> results;
    c.run_subgraph(static_cast<int>(*subgraph), arguments, results);
    require(results.size() == 1, "a modifier has {} outputs, expected 1", results.size());
    const Tensor& result = results[0].tensor();
    require(result.dtype() == matrix.dtype() && result.shape() == matrix.shape(), "a modifier gave {}, expected {}",
            to_string(result), to_string(matrix));
    return result.retained();
  }

  std::optional<float> scale_;
  std::optional<DType> precision_;
  std::optional<int64_t> score_subgraph_;
  std::optional<int64_t> weight_subgraph_;
  int64_t captures_;
  OpPtr unmodified_;
};

}  // namespace

void register_flex_attention(Registry& registry) { registry.add<FlexAttention>("FlexAttention"); }

}  // namespace tinfer
