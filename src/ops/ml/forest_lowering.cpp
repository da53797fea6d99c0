// Checks a description of trees, and lays it out for `Forest`.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <span>
#include <unordered_map>

#include "core/error.hpp"
#include "ops/ml/forest.hpp"

namespace tinfer {
namespace {

constexpr int64_t kMaxTreeTargets = 1 << 24;
constexpr double kNeverReached = std::numeric_limits<double>::quiet_NaN();

// The two functions below step over denormals, which a run may read as zero.

/// The `bound` for which `x <= bound` means `x < value`.
double bound_below(double value) {
  if (value == -HUGE_VAL) return kNeverReached;
  return value == 0 ? -std::numeric_limits<double>::min() : std::nextafter(value, -HUGE_VAL);
}

/// The `bound` for which `x <= bound` means `x <= value`, for any float `x`.
float float_bound(double value) {
  constexpr float kTiny = std::numeric_limits<float>::min();
  if (value < 0 && value > -kTiny) return -kTiny;
  const auto nearest = static_cast<float>(value);
  return nearest > value ? std::nextafter(nearest, -HUGE_VALF) : nearest;
}

}  // namespace

class Forest::Lowering {
 public:
  Lowering(const TreeDescription& description, Forest& forest)
      : source_(description.nodes), forest_(forest), lowered_(source_.size()), entered_(source_.size()) {
    place({});  // No leaf may be first: its `next` is the position before it.
  }

  void add_tree(int64_t root) {
    lower(root);
    const Subtree& tree = lowered_[root].value();
    forest_.trees_.push_back({.root = place(tree), .depth = tree.depth});
  }

  // Children come before their parents, with no recursion: a tree may be one long chain.
  void lower(int64_t root) {
    std::vector<int64_t> path;
    enter(root, path);
    while (!path.empty()) {
      const Source& node = source_[path.back()];
      if (node.test != Test::leaf && (enter(node.if_true, path) || enter(node.if_false, path))) continue;
      lowered_[path.back()] = node.test == Test::leaf ? lower_leaf(node) : lower_branch(node);
      path.pop_back();
    }
  }

 private:
  using Source = TreeDescription::Node;
  using Test = TreeDescription::Test;

  /// A node whose descendants are in place. It may itself be placed any number of times.
  struct Subtree {
    double threshold = kNeverReached;
    uint32_t column = 0;
    uint32_t next = 0;
    uint32_t first_vote = 0;
    uint32_t depth = 0;
  };

  /// Whether the node is still to be lowered. It is then put on the path.
  bool enter(int64_t index, std::vector<int64_t>& path) {
    require(index >= 0 && index < std::ssize(source_), "a tree refers to node {}, of {}", index, source_.size());
    if (lowered_[index]) return false;
    require(!entered_[index], "a tree has a cycle, through the node at position {}", index);
    entered_[index] = true;
    path.push_back(index);
    return true;
  }

  uint32_t place(const Subtree& node) {
    if (forest_.nodes_.size() >= INT32_MAX) fail(ErrorCode::limit, "the trees have over {} nodes", INT32_MAX);
    const auto position = static_cast<uint32_t>(forest_.nodes_.size());
    forest_.nodes_.push_back({.threshold = float_bound(node.threshold),
                              .column = node.column,
                              .next = node.depth == 0 ? position - 1 : node.next,
                              .first_vote = node.first_vote});
    forest_.wide_thresholds_.push_back(node.threshold);
    return position;
  }

  Subtree lower_leaf(const Source& leaf) {
    std::vector<Vote>& votes = forest_.votes_;
    const auto first = static_cast<uint32_t>(votes.size());
    const int64_t targets = forest_.target_count();
    for (const auto& [target, weight] : leaf.votes) {
      require(target >= 0 && target < targets, "a leaf votes for target {}, of {}", target, targets);
      if (weight == 0 && forest_.aggregate_ <= TreeDescription::Aggregate::sum) continue;
      votes.push_back({.weight = weight, .target = static_cast<uint32_t>(target)});
    }
    if (votes.size() == first) votes.push_back({.weight = 0, .target = static_cast<uint32_t>(targets)});
    votes.back().is_last = true;
    return {.first_vote = first};
  }

  Subtree lower_branch(const Source& node) {
    require(node.feature >= 0 && node.feature < INT32_MAX, "a tree tests the feature {}", node.feature);
    forest_.feature_count_ = std::max(forest_.feature_count_, node.feature + 1);
    const Subtree& yes = lowered_[node.if_true].value();
    const Subtree& no = lowered_[node.if_false].value();
    const double value = node.threshold;
    switch (node.test) {
      case Test::less_equal: return compare(node, false, value, yes, no);
      case Test::less: return compare(node, false, bound_below(value), yes, no);
      case Test::greater_equal: return compare(node, true, -value, yes, no);
      case Test::greater: return compare(node, true, bound_below(-value), yes, no);
      case Test::equal: return membership(node.feature, {value}, yes, no, node.missing_is_true);
      case Test::not_equal: return membership(node.feature, {value}, no, yes, false);
      default: return membership(node.feature, node.members, yes, no, node.missing_is_true);
    }
  }

  /// A NaN fails every comparison. To send it the other way, the opposite one is made, with the children exchanged.
  Subtree compare(const Source& node, bool negated, double bound, const Subtree& yes, const Subtree& no) {
    if (!node.missing_is_true) return split(node.feature, negated, bound, yes, no);
    return split(node.feature, !negated, std::isnan(bound) ? HUGE_VAL : bound_below(-bound), no, yes);
  }

  Subtree membership(int64_t feature, std::vector<double> members, const Subtree& yes, const Subtree& no,
                     bool with_nan) {
    std::erase_if(members, [](double member) { return std::isnan(member); });
    std::ranges::sort(members);
    const Subtree search = bisect(feature, members, yes, no);
    return with_nan ? split(feature, false, HUGE_VAL, search, yes) : search;
  }

  Subtree bisect(int64_t feature, std::span<const double> members, const Subtree& yes, const Subtree& no) {
    if (members.empty()) return no;
    const size_t half = members.size() / 2;
    if (half == 0) return split(feature, false, members[0], split(feature, true, -members[0], yes, no), no);
    const Subtree low = bisect(feature, members.first(half), yes, no);
    return split(feature, false, members[half - 1], low, bisect(feature, members.subspan(half), yes, no));
  }

  Subtree split(int64_t feature, bool negated, double bound, const Subtree& yes, const Subtree& no) {
    const auto [column, is_new] = columns_.try_emplace(negated ? ~feature : feature, forest_.columns_.size());
    if (is_new) forest_.columns_.push_back({.feature = feature, .negated = negated});
    const uint32_t next = place(yes);
    place(no);
    return {.threshold = bound, .column = column->second, .next = next, .depth = std::max(yes.depth, no.depth) + 1};
  }

  const std::vector<Source>& source_;
  Forest& forest_;
  std::vector<std::optional<Subtree>> lowered_;
  std::vector<bool> entered_;
  std::unordered_map<int64_t, uint32_t> columns_{{0, 0}};
};

Forest::Forest(const TreeDescription& description)
    : base_values_(description.base_values), aggregate_(description.aggregate) {
  const int64_t targets = description.targets;
  require(targets > 0 && targets <= kMaxTreeTargets, "there are {} targets, expected 1 to {}", targets,
          kMaxTreeTargets);
  require(base_values_.empty() || base_values_.size() == targets, "there are {} base values for {} targets",
          base_values_.size(), targets);
  base_values_.resize(targets);
  Lowering lowering(description, *this);
  for (const int64_t root : description.roots) lowering.add_tree(root);
  // A cycle through the intended root would otherwise pass for nodes that are not used.
  for (int64_t node = 0; node < std::ssize(description.nodes); ++node) lowering.lower(node);
}

}  // namespace tinfer
