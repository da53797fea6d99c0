#include <algorithm>

#include "core/error.hpp"
#include "ops/attention/heads.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

/// Turns each pair of features by its angle. The two are neighbours, or else one in each half.
template <bool kInterleaved>
void rotate_pairs(const float* x, const float* cosines, const float* sines, int64_t pairs, float* __restrict y) {
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const int64_t first = kInterleaved ? 2 * pair : pair;
    const int64_t second = first + (kInterleaved ? 1 : pairs);
    y[first] = cosines[pair] * x[first] - sines[pair] * x[second];
    y[second] = sines[pair] * x[first] + cosines[pair] * x[second];
  }
}

/// For ONNX Runtime's operators it is `extended`. The tables then tell how many features turn, and the size of a head
/// unless their number is given. Positions of rank 1 are those of the first token of each sequence.
class RotaryEmbedding final : public WideningOp {
 public:
  RotaryEmbedding(bool extended, const Attributes& attributes)
      : extended_(extended),
        heads_(head_count(attributes, "num_heads")),
        rotated_(attributes.get<int64_t>("rotary_embedding_dim", 0)),
        interleaved_(attributes.get<bool>("interleaved", false)) {
    require(rotated_ >= 0, "the attribute 'rotary_embedding_dim' is {}, expected no negative number", rotated_);
  }

  std::string_view name() const override { return "RotaryEmbedding"; }

  void rules(Rules& r) const override {
    const auto [x, cosines, sines, positions] = r.inputs<4>(3);
    r.one_of(x.dtype, kHalfFloats | DTypeSet{DType::float32});
    r.alike(r.output(), x);
    r.equal(cosines.dtype, x.dtype);
    r.alike(sines, cosines);
    r.equal(positions.dtype, DType::int64);
    if (!extended_) r.equal(positions.rank, 2);
    r.equal(cosines.rank, positions ? 2 : 3);
    if (extended_) return relate_extended(r, x, cosines, positions);
    r.given(x.shape, [&](const Dims& shape) {
      const HeadSizes sizes = head_sizes(r, shape, heads_);
      r.equal(2 * cosines.shape[-1], rotated_ > 0 ? Dim(rotated_) : sizes.features);
      r.at_most(rotated_, sizes.features);
      const Term tokens = positions ? positions : cosines;
      r.broadcasts_to(tokens.shape[0], sizes.batch);
      r.broadcasts_to(tokens.shape[1], sizes.positions);
    });
  }

 private:
  void relate_extended(Rules& r, Term x, Term cosines, Term positions) const {
    r.given(x.shape, cosines.shape, positions.rank, [&](const Dims& shape, const Dims& table, int rank) {
      require(rank <= 2, "position_ids has rank {}, expected at most 2", rank);
      const bool counts_heads = heads_ == 0 && shape.size() == 3;
      const HeadSizes sizes = head_sizes(r, shape, counts_heads ? 1 : heads_);
      r.at_most(1, table[1]);
      r.at_most(2 * table[1], sizes.features);
      if (counts_heads) r.equal(sizes.features % (2 * table[1]), 0);
      if (rotated_ > 0) r.equal(2 * table[1], rotated_);
      if (rank > 0) r.broadcasts_to(positions.shape[0], sizes.batch);
      if (rank > 1) r.equal(positions.shape[1], sizes.positions);
    });
  }

  /// The position of each token, as a matrix. `length` is that of a sequence.
  static Tensor token_positions(Context& c, int64_t length) {
    const Tensor& given = c.input(3);
    const int64_t last = c.input(1).shape()[0] - (given.rank() == 2 ? 1 : length);
    for (const int64_t position : given.values<int64_t>()) {
      require(position >= 0 && position <= last, "position_ids holds {}, expected 0 to {}", position, last);
    }
    if (given.rank() == 2) return given;
    auto* positions = c.pool().scratch().take<int64_t>(given.size() * length);
    for (int64_t i = 0; i < given.size() * length; ++i) positions[i] = given.data<int64_t>()[i / length] + i % length;
    return Tensor::view(DType::int64, {given.size(), length}, positions);
  }

  void compute(Context& c) const override {
    const Scratch::Frame frame(c.pool().scratch());
    const Tensor& x = c.input(0);
    const int64_t pairs = c.input(1).shape()[-1];
    const int64_t heads = heads_ > 0 || x.rank() == 4 ? heads_ : x.shape()[2] / (2 * pairs);
    const HeadLayout layout(x.shape(), heads);
    const int64_t features = layout.shape[3];
    const Tensor by_token = c.has_input(3) ? token_positions(c, layout.shape[2]) : c.input(1);
    const int64_t* positions = c.has_input(3) ? by_token.data<int64_t>() : nullptr;
    const Strides tokens = broadcast_strides(by_token.shape().slice(0, 2), {layout.shape[0], layout.shape[2]});
    const StridedWalk walk = x.rank() == 4
                                 ? StridedWalk(x.shape().slice(0, 3), {{tokens[0], 0, tokens[1]}})
                                 : StridedWalk({x.shape()[0], x.shape()[1], heads}, {{tokens[0], tokens[1], 0}});
    const auto rotate = interleaved_ ? rotate_pairs<true> : rotate_pairs<false>;
    const float* cosines = c.input(1).data<float>();
    const float* sines = c.input(2).data<float>();
    float* y = c.output().data<float>();
    c.pool().for_ranges(walk.size(), features, [&](int64_t begin, int64_t end, Scratch&) {
      walk.for_each_run(begin, end, [&](const StridedWalk::Run& run) {
        for (int64_t i = 0; i < run.count; ++i) {
          const int64_t token = run.offsets[0] + i * walk.inner_stride(0);
          const int64_t angles = (positions ? positions[token] : token) * pairs;
          const float* from = x.data<float>() + (run.position + i) * features;
          float* to = y + (run.position + i) * features;
          rotate(from, cosines + angles, sines + angles, pairs, to);
          std::copy(from + 2 * pairs, from + features, to + 2 * pairs);
        }
      });
    });
  }

  bool extended_;
  int64_t heads_;
  int64_t rotated_;  ///< 0 for all features.
  bool interleaved_;
};

}  // namespace

void register_rotary_embedding(Registry& registry) {
  registry.add<RotaryEmbedding>("RotaryEmbedding", false);
  registry.add<RotaryEmbedding>("com.microsoft.RotaryEmbedding", true);
}

}  // namespace tinfer
