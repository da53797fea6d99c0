#include "kernels/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "kernels/integer_attention.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/bf16-inl.hpp"
#include "kernels/curves-inl.hpp"
#include "kernels/gemm_tile-inl.hpp"
#include "kernels/integer-inl.hpp"
#include "kernels/math-inl.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// Up to this many queries do not pay for packing the keys and values.
constexpr int64_t kFewQueries = 8;
constexpr float kMasked = -std::numeric_limits<float>::infinity();
/// A key under a mask this low has a weight of exactly zero, if the scores and some other key's mask are moderate.
constexpr float kHidden = -1e30F;
constexpr float kModerate = 1e25F;

/// Some queries, and their scores for a stretch of keys that has all those which they see.
struct ScoreBlock {
  int64_t first_row;
  int64_t rows;
  int64_t first_key;
  int64_t keys;
  float* scores;
  int64_t stride;
  bool bf16 = false;  ///< Whether the weights that replace the scores are pairs of bfloat16.

  float* row(int64_t index) const { return scores + index * stride; }
};

/// Scales and masks a row of scores, and returns the largest. The row is padded to whole vectors with minus infinity.
HWY_INLINE float finish_scores(float* scores, int64_t count, float scale, const float* mask) {
  const Vector lowest = broadcast(kMasked);
  Vector largest = lowest;
  for_each_vector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vector score = hn::MulAdd(load(scores + i, lanes), broadcast(scale), mask ? load(mask + i, lanes) : zeros());
    const Vector padded = first_lanes(score, lanes, lowest);
    store(padded, scores + i);
    largest = hn::Max(largest, padded);
  });
  return max_of_lanes(largest);
}

/// Turns a padded row of scores into weights, and returns their sum. They may be pairs of bfloat16.
template <bool kBf16>
HWY_INLINE float exponentiate_scores(float* scores, int64_t count, float largest) {
  Vector sum = zeros();
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector score = load(scores + i) - broadcast(largest);
    const Vector weight = kBf16 ? rough_exp(score) : exp_of_nonpositive(score);
    kBf16 ? store_bf16(weight, scores, i) : store(weight, scores + i);
    sum += weight;
  }
  return sum_of_lanes(sum);
}

HWY_INLINE void fill_scores(float* scores, int64_t count, const ScoreFill& fill, const bool* condition) {
  const auto* __restrict bytes = reinterpret_cast<const uint8_t*>(condition);
  const uint8_t where = fill.where;
  const float value = fill.value;
  for (int64_t i = 0; i < count; ++i) scores[i] = bytes[i] == where ? value : scores[i];
}

/// Caps, scales and masks one row of a block, and returns the largest score.
HWY_INLINE float finish_row(const AttentionHead& head, const ScoreBlock& block, int64_t row) {
  const int64_t query = block.first_row + row;
  float* scores = block.row(row);
  float scale = head.coding ? 1 : head.scale;  // Rounded scores come scaled.
  if (head.softcap > 0) {
    const Vector inner = broadcast(scale / head.softcap);
    map_vectors(scores, scores, block.keys, [=](Vector score) HWY_ATTR { return tanh(score * inner); });
    scale = head.softcap;
  }
  const int64_t begin = head.band.first_key(query - block.first_key, block.keys);
  const int64_t end = std::max(begin, head.band.end_key(query - block.first_key, block.keys));
  const float* mask = head.mask ? head.mask + query * head.mask_stride + block.first_key + begin : nullptr;
  if (const ScoreFill& fill = head.fill; fill.condition != nullptr) {
    finish_scores(scores + begin, end - begin, std::exchange(scale, 1),
                  fill.after_mask ? std::exchange(mask, nullptr) : nullptr);
    fill_scores(scores + begin, end - begin, fill, fill.condition + query * fill.stride + block.first_key + begin);
  }
  if (head.coding && head.coding->masked_scores.step != 0) {
    const Grid grid = head.coding->masked_scores;
    finish_scores(scores, block.keys, scale, std::exchange(mask, nullptr));
    map_vectors(scores, scores, block.keys, [=](Vector score) HWY_ATTR { return snap(score, grid); });
  }
  const float largest = finish_scores(scores + begin, end - begin, scale, mask);
  std::fill_n(scores, begin, kMasked);
  std::fill(scores + end, scores + round_up(block.keys, kLanes), kMasked);
  return largest;
}

/// Turns scores into weights, and gives for each query the factor that makes them sum to one.
void weigh_keys(const AttentionHead& head, const ScoreBlock& block, float* factors) {
  // Separate loops let the CPU overlap the reductions of neighbouring rows.
  float largest[kQueriesAtOnce];
  for (int64_t row = 0; row < block.rows; ++row) largest[row] = finish_row(head, block, row);
  for (int64_t row = 0; row < block.rows; ++row) {
    float* scores = block.row(row);
    const bool masked = head.zero_masked_rows && largest[row] == kMasked &&
                        std::all_of(scores, scores + block.keys, [](float score) { return score == kMasked; });
    const float sunk = head.sinks ? std::exp(head.sinks[(block.first_row + row) * head.sink_stride] - largest[row]) : 0;
    const float sum = kMayHaveBf16 && block.bf16 ? exponentiate_scores<true>(scores, block.keys, largest[row])
                                                 : exponentiate_scores<false>(scores, block.keys, largest[row]);
    factors[row] = masked || block.keys == 0 ? 0 : 1 / (sum + sunk);
  }
  for (int64_t row = 0; row < block.rows; ++row) {
    if (factors[row] != 0 && !(head.zero_nan_weights && std::isnan(factors[row]))) continue;
    std::fill_n(block.row(row), block.keys, 0.0f);
    factors[row] = 1;
  }
}

/// The sums of the absolute values in each lane.
HWY_INLINE Vector magnitudes(const float* values, int64_t count) {
  Vector sum = zeros();
  for_each_vector(count, [&](int64_t i, auto lanes) HWY_ATTR { sum += hn::Abs(load(values + i, lanes)); });
  return sum;
}

/// How many of a block's keys, in whole steps, come before those that the mask hides from all its queries.
int64_t keys_before_hidden(const AttentionHead& head, const ScoreBlock& block, int64_t step) {
  if (!head.mask || head.fill.condition != nullptr || block.keys <= step) return block.keys;
  int64_t keys = 0;
  for (int64_t query = block.first_row + block.rows - 1; query >= block.first_row && keys < block.keys; --query) {
    const float* mask = head.mask + query * head.mask_stride + block.first_key;
    const int64_t begin = head.band.first_key(query - block.first_key, block.keys);
    int64_t end = head.band.end_key(query - block.first_key, block.keys);
    while (end - kLanes >= begin && hn::AllTrue(kFloatTag, load(mask + end - kLanes) <= broadcast(kHidden)))
      end -= kLanes;
    while (end > begin && mask[end - 1] <= kHidden) --end;
    if (end <= begin || mask[end - 1] < -kModerate) return block.keys;
    keys = std::max(keys, round_up(end, step));
  }
  return std::min(keys, block.keys);
}

/// The two products on the GEMM kernel.
class PackedProducts {
 public:
  /// A stretch of keys starts at a multiple of this, and ends at one or at the last key.
  static constexpr int64_t kKeyStep = kPanelColumns;

  PackedProducts(const AttentionHead& head, Scratch& scratch)
      : head_(head), scratch_(scratch), keys_(pack(head.keys, scratch)), values_(pack(head.values, scratch)) {}

  void score(const ScoreBlock& block) const {
    kernels::gemm({.rows = block.rows,
                   .a = {.data = head_.queries + block.first_row * head_.query_stride, .stride = head_.query_stride},
                   .b = {.data = keys_.data + block.first_key * keys_.steps(),
                         .depth = keys_.depth,
                         .columns = block.keys,
                         .bf16 = head_.bf16},
                   .c = block.scores,
                   .c_stride = block.stride},
                  scratch_);
  }

  void mix(const ScoreBlock& block, float* output) const {
    // Parts of a fixed depth give the same bits however many keys of no weight are left off the end.
    constexpr int64_t kKeysAtOnce = 768;
    for (int64_t first = 0; first < std::max<int64_t>(block.keys, 1); first += kKeysAtOnce) {
      const int64_t keys = std::min(kKeysAtOnce, block.keys - first);
      // Part of the depth of a packed matrix is contiguous only within a panel.
      const int64_t step = keys == values_.depth ? values_.columns : kPanelColumns;
      for (int64_t column = 0; column < values_.columns; column += step) {
        const int64_t columns = std::min(step, values_.columns - column);
        const int64_t row = (block.first_key + first) / (head_.bf16 ? 2 : 1);
        const float* part = values_.data + column * values_.steps() + row * round_up(columns, kLanes);
        kernels::gemm(
            {.rows = block.rows,
             .a = {.data = block.scores + (block.bf16 ? first / 2 : first), .stride = block.stride, .bf16 = block.bf16},
             .b = {.data = part, .depth = keys, .columns = columns, .bf16 = head_.bf16},
             .c = output + column,
             .c_stride = head_.output_stride,
             .epilogue = {.residual = first > 0 ? output + column : nullptr, .residual_stride = head_.output_stride}},
            scratch_);
      }
    }
  }

  /// Leaves off the last keys of a block if the mask gives them no weight, and no NaN or infinity would show through.
  void drop_hidden_keys(ScoreBlock& block) {
    const int64_t keys = keys_before_hidden(head_, block, kKeyStep);
    if (keys == block.keys) return;
    if (!is_moderate_) is_moderate_ = has_moderate_operands();
    if (*is_moderate_) block.keys = keys;
  }

 private:
  bool has_moderate_operands() const {
    const auto magnitude_of = [](const PackedMatrix& matrix) HWY_ATTR {
      const int64_t size = matrix.steps() * round_up(matrix.columns, kLanes);
      Vector sum = magnitudes(matrix.data, size);
      // Read as a float, a pair is nearly its second number.
      for (int64_t i = 0; matrix.bf16 && i < size; i += kLanes)
        sum += hn::Abs(half_of_pairs(load(matrix.data + i), false));
      return sum_of_lanes(sum);
    };
    Vector queries = zeros();
    for (int64_t row = 0; row < head_.rows; ++row)
      queries += magnitudes(head_.queries + row * head_.query_stride, keys_.depth);
    const float bound = sum_of_lanes(queries) * magnitude_of(keys_) * (1 + std::abs(head_.scale));
    return bound < kModerate && std::isfinite(magnitude_of(values_));
  }

  PackedMatrix pack(const StridedMatrix& matrix, Scratch& scratch) const {
    auto* memory = scratch.take<float>(packed_size(matrix.depth, matrix.columns));
    const PackedMatrix packed = kernels::pack_matrix(matrix, memory);
    return head_.bf16 ? kernels::round_matrix(packed, memory) : packed;
  }

  const AttentionHead& head_;
  Scratch& scratch_;
  PackedMatrix keys_;
  PackedMatrix values_;
  std::optional<bool> is_moderate_;
};

#if HWY_TARGET != HWY_SCALAR
/// The sum of the blocks of four lanes.
template <class Tag>
HWY_INLINE auto sum_of_blocks(Tag, hn::Vec<Tag> vector) {
  if constexpr (hn::MaxLanes(Tag()) <= 4) {
    return vector;
  } else {
    const hn::Half<Tag> half;
    return sum_of_blocks(half, hn::LowerHalf(half, vector) + hn::UpperHalf(half, vector));
  }
}
#endif

/// Writes the sum of the lanes of each vector, for much less than it costs to find them one by one.
HWY_INLINE void store_sums_of_lanes(const Vector (&vectors)[4], float* to) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 4; ++i) to[i] = hn::GetLane(vectors[i]);
#else
  const auto fold = [](Vector a, Vector b) TINFER_INLINE_LAMBDA {
    return hn::InterleaveLower(kFloatTag, a, b) + hn::InterleaveUpper(kFloatTag, a, b);
  };
  const Vector blocks = fold(fold(vectors[0], vectors[2]), fold(vectors[1], vectors[3]));
  hn::StoreU(sum_of_blocks(kFloatTag, blocks), hn::FixedTag<float, 4>(), to);
#endif
}

/// The two products for decoding, which read each key and value once, where it lies. Features must be adjacent.
class StreamedProducts {
 public:
  static constexpr int64_t kKeyStep = 1;

  explicit StreamedProducts(const AttentionHead& head) : head_(head) {}

  /// It may write past the last key, into the padding of a row.
  void score(const ScoreBlock& block) const {
    const int64_t stride = head_.keys.column_stride;
    const int64_t depth = head_.keys.depth;
    for (int64_t first = 0; first < block.keys; first += 4) {
      const float* keys[4];
      TINFER_UNROLL
      for (int i = 0; i < 4; ++i) {
        keys[i] = head_.keys.data + (block.first_key + std::min(first + i, block.keys - 1)) * stride;
      }
      // The first values follow the last keys.
      const int64_t ahead = first + kKeysAhead;
      Prefetcher prefetcher(
          ahead < block.keys ? keys[0] + kKeysAhead * stride : value(block, std::min(first, ahead - block.keys)),
          4 * kLanes, block.rows);
      for (int64_t row = 0; row < block.rows; ++row) {
        const float* query = head_.queries + (block.first_row + row) * head_.query_stride;
        Vector sums[4] = {zeros(), zeros(), zeros(), zeros()};
        for_each_vector(depth, [&](int64_t k, auto lanes) TINFER_INLINE_LAMBDA {
          prefetcher.step<4>();
          const Vector features = load(query + k, lanes);
          TINFER_UNROLL
          for (int i = 0; i < 4; ++i) sums[i] = hn::MulAdd(features, load(keys[i] + k, lanes), sums[i]);
        });
        store_sums_of_lanes(sums, block.row(row) + first);
      }
    }
  }

  void mix(const ScoreBlock& block, float* output) const {
    constexpr int kKeysAtOnce = 8;
    for (int64_t row = 0; row < block.rows; ++row)
      std::fill_n(output + row * head_.output_stride, head_.values.columns, 0.0F);
    int64_t first = 0;
    for (; first + kKeysAtOnce <= block.keys; first += kKeysAtOnce) add_values<kKeysAtOnce>(block, first, output);
    for (; first < block.keys; ++first) add_values<1>(block, first, output);
  }

 private:
  /// The weights of the model push the cache out to memory between one token and the next.
  static constexpr int64_t kKeysAhead = 32;

  const float* value(const ScoreBlock& block, int64_t key) const {
    return head_.values.data + (block.first_key + key) * head_.values.depth_stride;
  }

  template <int kKeys>
  HWY_INLINE void add_values(const ScoreBlock& block, int64_t first, float* output) const {
    const int64_t stride = head_.values.depth_stride;
    const int64_t columns = head_.values.columns;
    const float* values = value(block, first);
    Prefetcher prefetcher(values + kKeysAhead * stride, kKeys * kLanes, block.rows);
    for (int64_t row = 0; row < block.rows; ++row) {
      Vector weights[kKeys];
      TINFER_UNROLL
      for (int key = 0; key < kKeys; ++key) weights[key] = broadcast(block.row(row)[first + key]);
      float* sums = output + row * head_.output_stride;
      for_each_vector(columns, [&](int64_t i, auto lanes) TINFER_INLINE_LAMBDA {
        prefetcher.step<kKeys>();
        Vector sum = zeros();
        TINFER_UNROLL
        for (int key = 0; key < kKeys; ++key)
          sum = hn::MulAdd(weights[key], load(values + key * stride + i, lanes), sum);
        store(sum + load(sums + i, lanes), sums + i, lanes);
      });
    }
  }

  const AttentionHead& head_;
};

/// The two products on the integer GEMM, which takes the weights once they sum to one.
struct IntegerProducts {
  static constexpr int64_t kKeyStep = 1;

  void score(const ScoreBlock& block) const {
    const GemmRows queries{.data = head.queries + block.first_row * head.query_stride, .stride = head.query_stride};
    operands.score(block.rows, queries, head.scale, block.scores, block.stride);
  }

  const AttentionHead& head;
  IntegerHead operands;
};

template <class Products>
void mix_values(const AttentionHead& head, const Products& products, const ScoreBlock& block, const float* factors,
                float* output) {
  if constexpr (std::is_same_v<Products, IntegerProducts>) {
    products.operands.mix(block.rows, {.data = block.scores, .stride = block.stride}, factors, output,
                          head.output_stride);
  } else {
    products.mix(block, output);
    for (int64_t row = 0; row < block.rows; ++row, output += head.output_stride) {
      const Vector factor = broadcast(factors[row]);
      map_vectors(output, output, head.values.columns, [=](Vector sum) HWY_ATTR { return sum * factor; });
    }
  }
}

template <class Products>
void attend_in_blocks(const AttentionHead& head, Products products, Scratch& scratch) {
  const int64_t keys = head.keys.columns;
  // The padding of a band may start in the middle of a vector, and so end one further.
  const int64_t stride = round_up(keys, kLanes) + std::max<int64_t>(kLanes, 4);
  float* scores = scratch.take<float>(std::min(kQueriesAtOnce, head.rows) * stride);
  float factors[kQueriesAtOnce];
  for (int64_t first = 0; first < head.rows; first += kQueriesAtOnce) {
    const int64_t rows = std::min(kQueriesAtOnce, head.rows - first);
    const int64_t begin = head.band.first_key(first, keys) / Products::kKeyStep * Products::kKeyStep;
    const int64_t end =
        std::clamp(round_up(head.band.end_key(first + rows - 1, keys), Products::kKeyStep), begin, keys);
    ScoreBlock block{
        .first_row = first, .rows = rows, .first_key = begin, .keys = end - begin, .scores = scores, .stride = stride};
    float* output = head.output + first * head.output_stride;
    if constexpr (std::is_same_v<Products, PackedProducts>) {
      products.drop_hidden_keys(block);
      block.bf16 = head.bf16;
    }
    products.score(block);
    weigh_keys(head, block, factors);
    mix_values(head, products, block, factors, output);
  }
}

}  // namespace

void attend(const AttentionHead& head, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  if (head.coding) {
    return attend_in_blocks(head, IntegerProducts{head, {*head.coding, head.keys, head.values, scratch}}, scratch);
  }
  if (head.rows <= kFewQueries && head.keys.depth_stride == 1 && head.values.column_stride == 1) {
    return attend_in_blocks(head, StreamedProducts(head), scratch);
  }
  attend_in_blocks(head, PackedProducts(head, scratch), scratch);
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void attend(const AttentionHead& head, Scratch& scratch) { TINFER_DISPATCH(attend)(head, scratch); }

}  // namespace tinfer::kernels
#endif
