#include <algorithm>

#include "kernels/axis.hpp"
#include "ops/families.hpp"
#include "ops/search/order.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

/// The best `k` of the elements that it is offered in order. It collects a batch of them before it drops the worst.
class Shortlist {
 public:
  struct Entry {
    uint64_t key;  ///< The lower, the better.
    int64_t index;

    bool operator<(const Entry& other) const { return key != other.key ? key < other.key : index < other.index; }
  };

  Shortlist(int64_t k, int64_t length, Scratch& scratch)
      : k_(k), capacity_(std::min(2 * k + kLeastBatch, length + 1)), entries_(scratch.take<Entry>(capacity_)) {}

  /// The element that a later one has to beat, once there is one.
  const Entry* bar() const { return has_bar_ ? &entries_[k_ - 1] : nullptr; }

  void offer(Entry entry) {
    entries_[count_] = entry;
    count_ += !has_bar_ || entry.key < bar()->key;
    if (count_ == capacity_) prune();
  }

  /// From the best to the worst.
  std::span<const Entry> finish() {
    if (count_ > k_) prune();
    std::sort(entries_, entries_ + k_);
    return {entries_, entries_ + k_};
  }

 private:
  static constexpr int64_t kLeastBatch = 4;

  void prune() {
    std::nth_element(entries_, entries_ + k_ - 1, entries_ + count_);
    count_ = k_;
    has_bar_ = true;
  }

  int64_t k_;
  int64_t capacity_;
  Entry* entries_;
  int64_t count_ = 0;
  bool has_bar_ = false;
};

/// Few elements beat the bar, so whole blocks are ruled out by a test that vectorises.
template <class T>
void offer_row(const T* row, int64_t length, bool largest, Shortlist& list) {
  constexpr int64_t kBlock = 32;
  const auto may_beat = [largest](const T* block, T bar) {
    int losers = 0;
    for (int64_t i = 0; i < kBlock; ++i) losers += largest ? block[i] <= bar : block[i] >= bar;
    return losers < kBlock;
  };
  for (int64_t first = 0; first < length; first += kBlock) {
    const int64_t end = std::min(first + kBlock, length);
    if (list.bar() && end - first == kBlock && !may_beat(row + first, row[list.bar()->index])) continue;
    for (int64_t i = first; i < end; ++i) list.offer({largest ? ~order_key(row[i]) : order_key(row[i]), i});
  }
}

/// Of equal elements the first wins, and NaN is larger than any number. The results are sorted even if not asked for.
class TopK final : public WideningOp {
 public:
  explicit TopK(const Attributes& attributes)
      : axis_(attributes.get<int64_t>("axis", -1)), largest_(attributes.get<bool>("largest", true)) {
    attributes.find<bool>("sorted");
  }

  std::string_view name() const override { return "TopK"; }

  void rules(Rules& r) const override {
    const Term x = r.inputs<2>()[0];
    const Term k = r.input(1);
    const Term values = r.output(0);
    const Term indices = r.output(1);
    r.one_of(x.dtype, kNumbers);
    r.equal(k.dtype, DType::int64);
    expect_one_element(r, k);
    r.equal(values.dtype, x.dtype);
    r.equal(indices.dtype, DType::int64);
    r.equal(values.rank, x.rank);
    r.given(x.rank, [&](int rank) {
      const int along = normalize_axis(axis_, rank);
      for (int axis = 0; axis < rank; ++axis) {
        if (axis != along) r.equal(values.shape[axis], x.shape[axis]);
      }
      r.given(k.elements(), [&](const Dims& count) {
        r.at_most(0, count[0]);
        r.at_most(count[0], x.shape[along]);
        r.equal(values.shape[along], count[0]);
      });
    });
    r.equal(indices.shape, values.shape);
  }

 private:
  void compute(Context& c) const override {
    const Tensor& x = c.input(0);
    Tensor& values = c.output();
    int64_t* indices = c.has_output(1) ? c.output(1).data<int64_t>() : nullptr;
    const int axis = normalize_axis(axis_, x.rank());
    const auto view = kernels::AxisView::of(x.shape(), axis);
    const int64_t k = values.shape()[axis];
    dispatch_number(x.dtype(), [&]<class T>() {
      c.pool().for_ranges(
          view.outer * view.inner, 2 * view.length + 50 * k, [&](int64_t begin, int64_t end, Scratch& scratch) {
            for (int64_t line = begin; line < end; ++line) {
              const Scratch::Frame frame(scratch);
              const int64_t outer = line / view.inner;
              const int64_t inner = line % view.inner;
              const T* row = dense_line(x.data<T>() + outer * view.length * view.inner + inner, view, scratch);
              Shortlist list(k, view.length, scratch);
              offer_row(row, view.length, largest_, list);
              int64_t position = outer * k * view.inner + inner;
              for (const Shortlist::Entry& entry : list.finish()) {
                values.data<T>()[position] = row[entry.index];
                if (indices != nullptr) indices[position] = entry.index;
                position += view.inner;
              }
            }
          });
    });
  }

  template <class T>
  static const T* dense_line(const T* first, const kernels::AxisView& view, Scratch& scratch) {
    if (view.inner == 1) return first;
    T* copy = scratch.take<T>(view.length);
    for (int64_t i = 0; i < view.length; ++i) copy[i] = first[i * view.inner];
    return copy;
  }

  int64_t axis_;
  bool largest_;
};

}  // namespace

void register_top_k(Registry& registry) { registry.add<TopK>("TopK"); }

}  // namespace tinfer
