#include "ops/ml/forest.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "core/arithmetic.hpp"

namespace tinfer {
namespace {

using Aggregate = TreeDescription::Aggregate;

/// The walks that go side by side.
constexpr int64_t kWalks = 8;
/// A block of rows goes through one tree after another, so that each tree is fetched once for all of them.
constexpr int64_t kMostBlockRows = 1024;
constexpr int64_t kBlockElements = 32768;
/// The rough cost of one walk, in the thread pool's units.
constexpr int64_t kWalkCost = 32;

}  // namespace

/// Takes `kWalks` walks down to their leaves. The columns of each are `stride` after those of the one before.
template <class T>
void Forest::descend(uint32_t* walks, uint32_t depth, const T* columns, int64_t stride) const {
  constexpr uint32_t kStepsBetweenChecks = 4;
  const Node* nodes = nodes_.data();
  const double* wide = wide_thresholds_.data();
  while (depth > 0) {
    const uint32_t steps = depth < 2 * kStepsBetweenChecks ? depth : kStepsBetweenChecks;
    for (uint32_t step = 0; step < steps; ++step) {
      const T* row = columns;
#pragma GCC unroll 8
      for (int64_t walk = 0; walk < kWalks; ++walk, row += stride) {
        const Node& node = nodes[walks[walk]];
        const T threshold = std::is_same_v<T, float> ? node.threshold : wide[walks[walk]];
        walks[walk] = node.next + static_cast<uint32_t>(!(row[node.column] <= threshold));
      }
    }
    depth -= steps;
    if (depth == 0) return;
    bool arrived = true;
    for (int64_t walk = 0; walk < kWalks; ++walk) arrived &= nodes[walks[walk]].next + 1 == walks[walk];
    if (arrived) return;
  }
}

void Forest::count_votes(const uint32_t* leaves, int64_t count, double* totals, int64_t stride) const {
  const auto fold = [&](auto combine) {
    for (int64_t index = 0; index < count; ++index, totals += stride) {
      for (const Vote* vote = &votes_[nodes_[leaves[index]].first_vote];; ++vote) {
        totals[vote->target] = combine(totals[vote->target], vote->weight);
        if (vote->is_last) break;
      }
    }
  };
  if (aggregate_ <= Aggregate::sum) return fold([](double a, double b) { return a + b; });
  // A total is NaN until its first vote.
  fold([least = aggregate_ == Aggregate::min](double a, double b) { return (least ? a < b : a > b) ? a : b; });
}

// Either way the votes are counted in the order of the trees, so a row's scores do not depend on its batch.
template <class T>
void Forest::total_rows(const T* columns, int64_t rows, double* totals) const {
  const int64_t width = std::ssize(columns_);
  const int64_t slots = target_count() + 1;
  const int64_t grouped = rows - rows % kWalks;
  uint32_t walks[kMostBlockRows];
  for (int64_t index = 0; grouped > 0 && index < tree_count(); ++index) {
    const Tree& tree = trees_[index];
    std::fill_n(walks, grouped, tree.root);
    for (int64_t row = 0; row < grouped; row += kWalks) descend(walks + row, tree.depth, columns + row * width, width);
    count_votes(walks, grouped, totals, slots);
  }
  for (int64_t row = grouped; row < rows; ++row) {
    for (int64_t first = 0; first < tree_count(); first += kWalks) {
      const int64_t count = std::min(kWalks, tree_count() - first);
      uint32_t depth = 0;
      for (int64_t walk = 0; walk < kWalks; ++walk) {
        const Tree& tree = trees_[first + std::min(walk, count - 1)];
        walks[walk] = tree.root;
        depth = std::max(depth, tree.depth);
      }
      descend(walks, depth, columns + row * width, 0);
      count_votes(walks, count, totals + row * slots, 0);
    }
  }
}

template <class T>
void Forest::score(ThreadPool& pool, const T* x, int64_t rows, int64_t features, T* y) const {
  const int64_t width = std::ssize(columns_);
  const int64_t targets = target_count();
  const int64_t block = std::min(round_up(kBlockElements / (width + targets) + 1, kWalks), kMostBlockRows);
  const bool adds = aggregate_ <= Aggregate::sum;
  const auto divisor = static_cast<double>(aggregate_ == Aggregate::average ? std::max<int64_t>(tree_count(), 1) : 1);
  const int64_t cost = kWalks * (kWalkCost * tree_count() + width);
  pool.for_ranges(round_up(rows, kWalks) / kWalks, cost, [&](int64_t begin, int64_t end, Scratch& scratch) {
    T* const columns = scratch.take<T>(std::min(block, rows) * width);
    auto* const totals = scratch.take<double>(std::min(block, rows) * (targets + 1));
    const int64_t last = std::min(end * kWalks, rows);
    for (int64_t first = begin * kWalks; first < last; first += block) {
      const int64_t count = std::min(block, last - first);
      T* column = columns;
      for (int64_t row = first; row < first + count; ++row) {
        for (const auto& [feature, negated] : columns_) *column++ = x[row * features + feature] * T(1 - 2 * negated);
      }
      std::fill_n(totals, count * (targets + 1), adds ? 0 : NAN);
      total_rows(columns, count, totals);
      for (int64_t row = 0; row < count; ++row) {
        for (int64_t target = 0; target < targets; ++target) {
          const double total = totals[row * (targets + 1) + target];
          const double votes = !adds && std::isnan(total) ? 0 : total / divisor;
          y[(first + row) * targets + target] = static_cast<T>(votes + base_values_[target]);
        }
      }
    }
  });
}

template void Forest::score(ThreadPool&, const float*, int64_t, int64_t, float*) const;
template void Forest::score(ThreadPool&, const double*, int64_t, int64_t, double*) const;

}  // namespace tinfer
