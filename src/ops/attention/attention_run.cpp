#include "ops/attention/attention_run.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>

#include "core/convert.hpp"
#include "core/error.hpp"
#include "kernels/attention.hpp"
#include "kernels/find.hpp"
#include "kernels/softmax.hpp"
#include "ops/attention/heads.hpp"

namespace tinfer {
namespace {

bool is_float32(const Tensor& tensor) { return tensor.dtype() == DType::float32; }

/// A tensor of heads.
struct Heads : HeadLayout {
  Heads(const Tensor& tensor, int64_t heads, const Caches& caches) : HeadLayout(tensor.shape(), heads), tensor(tensor) {
    if (!caches.holds(tensor)) return;
    const Strides given = caches.strides(tensor);
    strides = tensor.rank() == 4 ? given : Strides{given[0], shape[kFeature], given[1], 1};
  }

  Tensor by_head(ThreadPool& pool) const {
    if (tensor.rank() == 4 && strides == dense_strides(shape)) return tensor;
    Tensor dense(tensor.dtype(), shape);
    kernels::copy(tensor, {.strides = strides}, dense, pool);
    return dense;
  }

  /// Whether the positions from `begin` up to `end` of one float32 head have no NaN or infinity.
  bool is_finite(int64_t batch, int64_t head, int64_t begin, int64_t end) const {
    return begin >= end || kernels::all_finite(tensor.data<float>() + offset(batch, head, begin), shape[kFeature],
                                               end - begin, strides[kPosition]);
  }

  Tensor tensor;
};

/// One evaluation of Attention.
class AttentionRun : AttentionPorts {
 public:
  static constexpr auto kBatch = HeadLayout::kBatch;
  static constexpr auto kHead = HeadLayout::kHead;
  static constexpr auto kPosition = HeadLayout::kPosition;
  static constexpr auto kFeature = HeadLayout::kFeature;

  AttentionRun(Context& c, const AttentionSettings& settings, const Caches& caches)
      : c_(c),
        caches_(caches),
        settings_(settings),
        queries_(c.input(kQueries), settings.query_heads, caches),
        keys_(after_past(kKeys, kPastKeys, kPresentKeys)),
        values_(after_past(kValues, kPastValues, kPresentValues)),
        y_(c.output().shape(), settings.query_heads),
        scale_(settings.scale ? *settings.scale : default_attention_scale(queries_.shape[kFeature])) {
    if (!c.has_input(kLengths)) return;
    for (const int64_t length : c.input(kLengths).values<int64_t>()) {
      require(length >= 0 && length <= keys_.shape[kPosition], "nonpad_kv_seqlen holds {}, expected 0 to {}", length,
              keys_.shape[kPosition]);
    }
  }

  static bool appends(const Context& c) {
    if (!c.has_input(kTotal)) return true;
    const int64_t past = past_length(c);
    const int64_t end = past + c.input(kKeys).shape()[-2];
    return std::max(c.input(kTotal).item<int64_t>(), past) == end &&
           std::ranges::all_of(c.input(kLengths).values<int64_t>(), [&](int64_t length) { return length == end; });
  }

  void run() {
    const Scratch::Frame frame(c_.pool().scratch());
    const DType dtype = is_float32(queries_.tensor) && is_float32(values_.tensor) ? DType::float32 : DType::float64;
    dispatch_float(dtype, [&]<class T>() {
      if (c_.has_input(kMask)) prepare_mask<T>();
      if (dtype != DType::float32 || c_.has_output(kScores) || !attend_in_blocks()) attend_as_defined<T>();
    });
  }

 private:
  /// The keys or values of all positions.
  Heads after_past(Input current, Input past, Output present) const {
    Heads fresh(c_.input(current), settings_.key_heads, caches_);
    if (!appends(c_)) return written_by_length(fresh, past, present);
    if (!c_.has_input(past) && !c_.has_output(present)) return fresh;
    Shape shape = fresh.shape;
    shape[kPosition] += past_length();
    Tensor all = c_.has_output(present) ? c_.output(present) : Tensor(fresh.tensor.dtype(), shape);
    const kernels::Placement to{.strides = caches_.strides(all)};
    if (c_.has_input(past) && !caches_.holds(all)) {
      const Tensor& old = c_.input(past);
      kernels::copy(old.shape(), old, {.strides = caches_.strides(old)}, all, to, c_.pool());
    }
    kernels::copy(fresh.shape, fresh.tensor, {.strides = fresh.strides}, all, to.moved(kPosition, past_length()),
                  c_.pool());
    return {all, 0, caches_};
  }

  int64_t length(int64_t batch) const { return c_.input(kLengths).data<int64_t>()[batch]; }
  int64_t capacity() const { return std::max(c_.input(kTotal).item<int64_t>(), past_length()); }

  /// The cache of a padded batch, or in a longer buffer: the new positions end at the length of their sequence, or else
  /// start at 0, and zeros follow them.
  Heads written_by_length(const Heads& fresh, Input past, Output present) const {
    Shape shape = fresh.shape;
    shape[kPosition] = capacity();
    Tensor all = c_.has_output(present) ? c_.output(present) : Tensor(fresh.tensor.dtype(), shape);
    const auto to = kernels::Placement::dense(shape);
    const auto copy = [&](int64_t batch, const Tensor& source, const Strides& strides, int64_t first, int64_t end) {
      kernels::copy({1, shape[kHead], end - first, shape[kFeature]}, source,
                    kernels::Placement{.strides = strides}.moved(kBatch, batch), all,
                    to.moved(kBatch, batch).moved(kPosition, first), c_.pool());
    };
    for (int64_t batch = 0; batch < shape[kBatch]; ++batch) {
      const int64_t most = std::min(capacity(), past_length() + fresh.shape[kPosition]);
      require(length(batch) >= 0 && length(batch) <= most, "seqlens_k gives a sequence {} positions, expected 0 to {}",
              length(batch), most);
      const int64_t start = std::max<int64_t>(length(batch) - fresh.shape[kPosition], 0);
      const int64_t end = start + fresh.shape[kPosition];
      if (start > 0) copy(batch, c_.input(past), caches_.strides(c_.input(past)), 0, start);
      copy(batch, fresh.tensor, fresh.strides, start, end);
      copy(batch, kernels::zero_of(all.dtype()), {0, 0, 0, 0}, end, capacity());
    }
    return {all, 0, caches_};
  }

  static int64_t past_length(const Context& c) {
    return c.has_input(kPastKeys) ? c.input(kPastKeys).shape()[kPosition] : 0;
  }
  int64_t past_length() const { return past_length(c_); }

  /// Makes the mask one that is added to the scores.
  template <class T>
  void prepare_mask() {
    const Tensor& mask = c_.input(kMask);
    mask_strides_ = broadcast_strides(
        mask.shape(), {queries_.shape[kBatch], queries_.shape[kHead], queries_.shape[kPosition], mask.shape()[-1]});
    if (mask.dtype() != DType::boolean) {
      mask_ = mask.cast(dtype_of<T>);
      return;
    }
    T* added = c_.pool().scratch().take<T>(mask.size());
    c_.pool().for_ranges(mask.size(), 1, [&](int64_t begin, int64_t end, Scratch&) {
      const std::byte* allowed = mask.raw();
      for (int64_t i = begin; i < end; ++i)
        added[i] = allowed[i] != std::byte{0} ? 0 : -std::numeric_limits<T>::infinity();
    });
    mask_ = Tensor::view(dtype_of<T>, mask.shape(), added);
  }

  template <class T>
  const T* mask_row(int64_t batch, int64_t head, int64_t query) const {
    if (!mask_.defined()) return nullptr;
    return mask_.data<T>() + batch * mask_strides_[kBatch] + head * mask_strides_[kHead] +
           query * mask_strides_[kPosition];
  }

  /// The keys before the padding, and before the end of a short mask.
  int64_t real_keys(int64_t batch) const {
    const int64_t keys = c_.has_input(kLengths) ? length(batch) : keys_.shape[kPosition];
    return mask_.defined() ? std::min(keys, mask_.shape()[-1]) : keys;
  }

  /// For the queries from `first` on.
  kernels::KeyBand band(int64_t batch, int64_t first) const {
    const int64_t start = c_.has_input(kLengths) ? length(batch) - queries_.shape[kPosition] : past_length();
    const int64_t position = first + (c_.has_input(kTotal) ? std::max<int64_t>(start, 0) : start);
    kernels::KeyBand band;
    if (settings_.left_window >= 0) band.begin = position - settings_.left_window;
    if (settings_.right_window >= 0) band.end = position + settings_.right_window + 1;
    return band;
  }

  /// The task for `rows` queries of one head from `first` on, with only the keys that some of them see. If they lie
  /// along the heads, they are one position in each head of a group.
  kernels::AttentionHead task(int64_t batch, int64_t head, int64_t first, int64_t rows, HeadLayout::Axis along) const {
    const kernels::KeyBand seen = band(batch, first);
    // Keys are dropped in whole steps, which keeps each in its lane however the queries are divided.
    const int64_t step = along == kHead ? 1 : kernels::kPackedColumnStep;
    const int64_t begin = seen.first_key(0, real_keys(batch)) / step * step;
    const int64_t end = along == kHead
                            ? seen.end_key(0, real_keys(batch))
                            : std::min(round_up(seen.end_key(rows - 1, real_keys(batch)), step), real_keys(batch));
    const int64_t key_head = head / (queries_.shape[kHead] / keys_.shape[kHead]);
    const float* mask = mask_row<float>(batch, head, first);
    return {.rows = rows,
            .queries = queries_.tensor.data<float>() + queries_.offset(batch, head, first),
            .query_stride = queries_.strides[along],
            .keys = {.data = keys_.tensor.data<float>() + keys_.offset(batch, key_head, begin),
                     .depth = keys_.shape[kFeature],
                     .columns = end - begin,
                     .depth_stride = 1,
                     .column_stride = keys_.strides[kPosition]},
            .values = {.data = values_.tensor.data<float>() + values_.offset(batch, key_head, begin),
                       .depth = end - begin,
                       .columns = values_.shape[kFeature],
                       .depth_stride = values_.strides[kPosition],
                       .column_stride = 1},
            .scale = static_cast<float>(scale_),
            .softcap = settings_.softcap,
            .band = along == kHead ? kernels::KeyBand() : kernels::KeyBand{seen.begin - begin, seen.end - begin},
            .mask = mask ? mask + begin : nullptr,
            .mask_stride = mask_strides_[along],
            .sinks = c_.has_input(kSinks) ? c_.input(kSinks).data<float>() + head : nullptr,
            .sink_stride = along == kHead ? 1 : 0,
            .zero_masked_rows = true,
            .bf16 = settings_.bf16,
            .output = c_.output().data<float>() + y_.offset(batch, head, first),
            .output_stride = y_.strides[along]};
  }

  /// Whether the products that the kernel skips for a head have finite operands. The definition adds minus infinity to
  /// a hidden score and multiplies the value by zero, so a NaN or an infinity shows through. Keys that come before the
  /// window of every query do not count: to read them would cost what the window saves.
  bool skips_only_finite(int64_t batch, int64_t head) const {
    const int64_t rows = queries_.shape[kPosition];
    const int64_t group = queries_.shape[kHead] / keys_.shape[kHead];
    const int64_t keys = real_keys(batch);
    const kernels::KeyBand seen = band(batch, 0);
    const auto are_finite = [&](int64_t begin, int64_t end) {
      if (begin == end) return true;
      if (!queries_.is_finite(batch, head, 0, rows)) return false;
      return head % group != 0 ||
             (keys_.is_finite(batch, head / group, begin, end) && values_.is_finite(batch, head / group, begin, end));
    };
    return are_finite(seen.first_key(0, keys), seen.first_key(rows - 1, keys)) &&
           are_finite(seen.end_key(0, keys), keys);
  }

  /// Returns false if only `attend_as_defined` can give the answer.
  bool attend_in_blocks() const {
    if (c_.output().size() == 0) return true;
    const int64_t rows = queries_.shape[kPosition];
    // In decoding, the heads of a group go together, so that their keys and values are read once.
    const int64_t group = rows == 1 ? queries_.shape[kHead] / keys_.shape[kHead] : 1;
    const int64_t groups = queries_.shape[kHead] / group;
    const int64_t count = queries_.shape[kBatch] * groups;
    // With fewer heads than it takes to keep the threads busy, the queries of each are divided too.
    const int64_t blocks = std::max<int64_t>(rows / kernels::kQueriesAtOnce, 1);
    const int64_t parts = c_.pool().threads() == 1 ? 1 : std::min(blocks, ceil_div(2 * c_.pool().threads(), count));
    const auto cut = [&](int64_t part) {
      return part == parts ? rows : blocks * part / parts * kernels::kQueriesAtOnce;
    };
    const int64_t cost =
        (rows / parts + 8) * keys_.shape[kPosition] * (keys_.shape[kFeature] + y_.shape[kFeature]) / 16;
    std::atomic<bool> is_right = true;
    c_.pool().for_ranges(count * parts, cost, [&](int64_t begin, int64_t end, Scratch& scratch) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t batch = index / parts / groups;
        const int64_t head = index / parts % groups * group;
        const int64_t first = cut(index % parts);
        kernels::attend(rows == 1 ? task(batch, head, 0, group, kHead)
                                  : task(batch, head, first, cut(index % parts + 1) - first, kPosition),
                        scratch);
        for (int64_t member = head; first == 0 && member < head + group; ++member) {
          if (!skips_only_finite(batch, member)) is_right = false;
        }
      }
    });
    return is_right;
  }

  /// Turns one row of scaled scores into weights.
  template <class T>
  void weigh_row(int64_t row, T* scores) const {
    using Stage = AttentionSettings::Stage;
    constexpr T kMasked = -std::numeric_limits<T>::infinity();
    const int64_t keys = keys_.shape[kPosition];
    const int64_t query = row % queries_.shape[kPosition];
    const int64_t head = row / queries_.shape[kPosition] % queries_.shape[kHead];
    const int64_t batch = row / queries_.shape[kPosition] / queries_.shape[kHead];
    const auto report = [&](Stage stage) {
      if (!c_.has_output(kScores) || stage != settings_.stage) return;
      Tensor& reported = c_.output(kScores);
      const int64_t width = reported.shape()[-1];
      convert(dtype_of<T>, reinterpret_cast<const std::byte*>(scores), reported.dtype(),
              reported.raw() + row * width * size_of(reported.dtype()), width);
    };
    report(Stage::scaled);
    if (const T cap = settings_.softcap; cap > 0) {
      for (T& score : std::span(scores, keys)) score = cap * std::tanh(score / cap);
    }
    report(Stage::capped);
    const int64_t begin = band(batch, query).first_key(0, real_keys(batch));
    const int64_t end = band(batch, query).end_key(0, real_keys(batch));
    const T* mask = mask_row<T>(batch, head, query);
    const int64_t real = real_keys(batch);
    for (int64_t key = 0; key < real; ++key) scores[key] += key < begin || key >= end ? kMasked : mask ? mask[key] : 0;
    std::fill(scores + real, scores + keys, kMasked);
    report(Stage::masked);
    if (std::all_of(scores, scores + keys, [](T score) { return score == kMasked; })) {
      std::fill_n(scores, keys, T{0});
    } else if (c_.has_input(kSinks)) {
      const T largest = *std::max_element(scores, scores + keys);
      T sum = std::exp(c_.input(kSinks).data<float>()[head] - largest);
      for (T& score : std::span(scores, keys)) sum += score = std::exp(score - largest);
      for (T& score : std::span(scores, keys)) score /= sum;
    } else {
      kernels::softmax(c_.pool(), scores, {.length = keys}, false, scores);
    }
    report(Stage::weights);
  }

  /// With the whole matrix of scores: for float64, when that matrix is an output, and for hidden NaN or infinity.
  template <class T>
  void attend_as_defined() const {
    ThreadPool& pool = c_.pool();
    const auto dense = [&](const Heads& heads) { return heads.by_head(pool).cast(dtype_of<T>); };
    Tensor scores = attention_scores(dense(queries_), dense(keys_), scale_, pool);
    const int64_t keys = keys_.shape[kPosition];
    // The outputs exist before the threads ask for them.
    if (c_.has_output(kScores)) c_.output(kScores);
    pool.for_ranges(scores.shape().product(0, 3), 8 * keys, [&](int64_t begin, int64_t end, Scratch&) {
      for (int64_t row = begin; row < end; ++row) weigh_row(row, scores.data<T>() + row * keys);
    });
    const Tensor mixed = mix_values(scores, dense(values_), pool).cast(c_.output().dtype());
    kernels::copy(y_.shape, mixed, kernels::Placement::dense(y_.shape), c_.output(), {.strides = y_.strides}, pool);
  }

  Context& c_;
  const Caches& caches_;
  const AttentionSettings& settings_;
  Heads queries_;
  Heads keys_;
  Heads values_;
  HeadLayout y_;
  double scale_;
  Tensor mask_;
  Strides mask_strides_{0, 0, 0, 0};
};

}  // namespace

bool attention_appends(const Context& c) { return AttentionRun::appends(c); }

void run_attention(Context& c, const AttentionSettings& settings, const Caches& caches) {
  AttentionRun(c, settings, caches).run();
}

}  // namespace tinfer
