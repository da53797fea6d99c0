#include <algorithm>
#include <functional>

#include "core/vectorized.hpp"
#include "kernels/axis.hpp"
#include "ops/families.hpp"
#include "ops/search/order.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

/// The best `k` of the elements that it is offered in order. It keeps a few sorted all the time; for more, it collects
/// a batch before it drops the worst.
class Shortlist {
 public:
  struct Entry {
    uint64_t key;  ///< The lower, the better.
    int64_t index;

    bool operator<(const Entry& other) const { return key != other.key ? key < other.key : index < other.index; }
  };

  Shortlist(int64_t k, int64_t length, Scratch& scratch)
      : k_(k), capacity_(std::min(2 * k, length + 1)), entries_(scratch.take<Entry>(capacity_)) {}

  /// The element that a later one has to beat, once there is one.
  const Entry* bar() const { return has_bar_ ? &entries_[k_ - 1] : nullptr; }

  void offer(Entry entry) {
    if (has_bar_ && entry.key >= bar()->key) return;
    if (k_ <= kMostKeptSorted) return insert(entry);
    entries_[count_++] = entry;
    if (count_ == capacity_) prune();
  }

  /// From the best to the worst. The list then starts afresh.
  std::span<const Entry> finish() {
    if (count_ > k_) prune();
    if (k_ > kMostKeptSorted) std::sort(entries_, entries_ + k_);
    count_ = 0;
    has_bar_ = false;
    return {entries_, entries_ + k_};
  }

 private:
  static constexpr int64_t kMostKeptSorted = 64;

  void insert(Entry entry) {
    Entry* place = entries_ + (has_bar_ ? k_ - 1 : count_++);
    for (; place != entries_ && entry.key < place[-1].key; --place) *place = place[-1];
    *place = entry;
    has_bar_ = count_ == k_;
  }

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
template <class T, class Loses>
void offer_row(const T* row, int64_t length, Loses loses, uint64_t key_flip, Shortlist& list) {
  constexpr int64_t kBlock = 32;
  const auto next_promising_block = [=](int64_t start, T bar) {
    return vectorized([=] {
      int64_t first = start;
      for (; first + kBlock <= length; first += kBlock) {
        int losers = 0;
        for (int64_t i = 0; i < kBlock; ++i) losers += loses(row[first + i], bar);
        if (losers < kBlock) break;
      }
      return first;
    });
  };
  for (int64_t first = 0; first < length; first += kBlock) {
    const bool has_bar = list.bar() != nullptr;
    const T bar = row[has_bar ? list.bar()->index : 0];
    if (has_bar) first = next_promising_block(first, bar);
    for (int64_t i = first; i < std::min(first + kBlock, length); ++i) {
      if (!has_bar || !loses(row[i], bar)) list.offer({order_key(row[i]) ^ key_flip, i});
    }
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
    const int axis = normalize_axis(axis_, x.rank());
    const auto view = kernels::AxisView::of(x.shape(), axis);
    const int64_t k = c.output().shape()[axis];
    if (c.has_output(1)) c.output(1);  // Made here, before the threads share it.
    c.pool().for_ranges(
        view.outer * view.inner, view.length + 50 * k, [&](int64_t begin, int64_t end, Scratch& scratch) {
          dispatch_number(x.dtype(), [&]<class T>() { select_in_lines<T>(c, view, k, begin, end, scratch); });
        });
  }

  template <class T>
  void select_in_lines(Context& c, const kernels::AxisView view, int64_t k, int64_t begin, int64_t end,
                       Scratch& scratch) const {
    const T* x = c.input(0).data<T>();
    T* values = c.output().data<T>();
    int64_t* indices = c.has_output(1) ? c.output(1).data<int64_t>() : nullptr;
    Shortlist list(k, view.length, scratch);
    T* buffer = scratch.take<T>(view.inner == 1 ? 0 : view.length);
    for (int64_t line = begin; line < end; ++line) {
      const int64_t outer = line / view.inner;
      const int64_t inner = line % view.inner;
      const T* row = dense_line(x + outer * view.length * view.inner + inner, view, buffer);
      largest_ ? offer_row(row, view.length, std::less_equal<>(), ~uint64_t{0}, list)
               : offer_row(row, view.length, std::greater_equal<>(), 0, list);
      int64_t position = outer * k * view.inner + inner;
      for (const Shortlist::Entry& entry : list.finish()) {
        values[position] = row[entry.index];
        if (indices != nullptr) indices[position] = entry.index;
        position += view.inner;
      }
    }
  }

  template <class T>
  static const T* dense_line(const T* first, const kernels::AxisView& view, T* copy) {
    if (view.inner == 1) return first;
    for (int64_t i = 0; i < view.length; ++i) copy[i] = first[i * view.inner];
    return copy;
  }

  int64_t axis_;
  bool largest_;
};

}  // namespace

void register_top_k(Registry& registry) { registry.add<TopK>("TopK"); }

}  // namespace tinfer
