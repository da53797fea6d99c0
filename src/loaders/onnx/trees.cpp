#include "loaders/onnx/trees.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "core/error.hpp"

namespace tinfer {
namespace {

using TreeTest = TreeDescription::Test;
using Reals = std::vector<double>;

template <class T>
std::vector<T> of_length(std::vector<T> list, size_t length, std::string_view name) {
  require(list.size() == length, "the attribute '{}' has {} elements, expected {}", name, list.size(), length);
  return list;
}

Ints tree_ints(const Attributes& attributes, const std::string& name, size_t length) {
  return of_length(attributes.get<Ints>(name, {}), length, name);
}

Reals tensor_reals(const Attributes& attributes, const std::string& name) {
  const auto tensor = attributes.find<Tensor>(name);
  return tensor ? tensor->to_vector<double>() : Reals();
}

Reals listed_reals(const Attributes& attributes, const std::string& name) {
  const auto floats = attributes.get<Floats>(name, {});
  const Reals precise = tensor_reals(attributes, name + "_as_tensor");
  return precise.empty() ? Reals(floats.begin(), floats.end()) : precise;
}

/// What the two encodings have in common.
std::vector<TreeDescription::Node> read_tests(const Attributes& attributes, const Reals& thresholds) {
  const size_t count = thresholds.size();
  const Ints features = tree_ints(attributes, "nodes_featureids", count);
  const Ints if_true = tree_ints(attributes, "nodes_truenodeids", count);
  const Ints if_false = tree_ints(attributes, "nodes_falsenodeids", count);
  Ints missing = attributes.get<Ints>("nodes_missing_value_tracks_true", {});
  missing = missing.empty() ? Ints(count) : of_length(missing, count, "nodes_missing_value_tracks_true");
  std::vector<TreeDescription::Node> nodes(count);
  for (size_t i = 0; i < count; ++i) {
    nodes[i] = {.missing_is_true = missing[i] != 0,
                .feature = features[i],
                .threshold = thresholds[i],
                .if_true = if_true[i],
                .if_false = if_false[i]};
  }
  return nodes;
}

TreeTest test_named(std::string_view name) {
  static constexpr std::array<std::string_view, 8> kNames{"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                                          "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};
  const auto test = static_cast<TreeTest>(std::ranges::find(kNames, name) - kNames.begin());
  require(test <= TreeTest::leaf && test != TreeTest::member, "a node has the unknown mode '{}'", name);
  return test;
}

/// Finds a node's position from the ids of its tree and itself.
class TreeNodeNames {
 public:
  TreeNodeNames(const Ints& trees, const Ints& nodes) {
    for (int64_t i = 0; i < std::ssize(trees); ++i) entries_.push_back({{trees[i], nodes[i]}, i});
    if (!std::ranges::is_sorted(entries_)) std::ranges::sort(entries_);
    const auto twice = std::ranges::adjacent_find(entries_, {}, &Entry::first);
    if (twice != entries_.end()) fail("tree {} has node {} twice", twice->first.first, twice->first.second);
  }

  int64_t find(int64_t tree, int64_t node) const {
    const auto entry = std::ranges::lower_bound(entries_, Name(tree, node), {}, &Entry::first);
    require(entry != entries_.end() && entry->first == Name(tree, node), "tree {} has no node {}", tree, node);
    return entry->second;
  }

 private:
  using Name = std::pair<int64_t, int64_t>;
  using Entry = std::pair<Name, int64_t>;

  std::vector<Entry> entries_;
};

/// The root of a tree is the first of its nodes that is no other's child.
Ints find_roots(const std::vector<TreeDescription::Node>& nodes, const Ints& tree_ids) {
  std::vector<bool> is_child(nodes.size());
  for (const auto& node : nodes) {
    if (node.test != TreeTest::leaf) is_child[node.if_true] = is_child[node.if_false] = true;
  }
  std::set<int64_t> rootless(tree_ids.begin(), tree_ids.end());
  Ints roots;
  for (int64_t i = 0; i < std::ssize(nodes); ++i) {
    if (!is_child[i] && rootless.erase(tree_ids[i]) > 0) roots.push_back(i);
  }
  if (!rootless.empty()) fail("tree {} has a cycle, and no root", *rootless.begin());
  return roots;
}

}  // namespace

TreeDescription read_indexed_trees(const Attributes& attributes) {
  attributes.find<Tensor>("nodes_hitrates");  // Only a hint.
  const auto aggregate = attributes.get<int64_t>("aggregate_function", 1);
  require(aggregate >= 0 && aggregate <= 3, "the attribute 'aggregate_function' is {}, expected 0 to 3", aggregate);
  TreeDescription trees{.nodes = read_tests(attributes, tensor_reals(attributes, "nodes_splits")),
                        .roots = attributes.get<Ints>("tree_roots"),
                        .targets = attributes.get<int64_t>("n_targets"),
                        .aggregate = static_cast<TreeDescription::Aggregate>(aggregate)};
  const int64_t branches = std::ssize(trees.nodes);
  const Reals weights = tensor_reals(attributes, "leaf_weights");
  const auto position = [&](int64_t index, bool is_leaf) {
    const int64_t count = is_leaf ? std::ssize(weights) : branches;
    require(index >= 0 && index < count, "a tree refers to {} {}, of {}", is_leaf ? "leaf" : "node", index, count);
    return is_leaf ? branches + index : index;
  };
  const Ints modes = of_length(attributes.get<Tensor>("nodes_modes").to_vector<int64_t>(), branches, "nodes_modes");
  const Ints true_is_leaf = tree_ints(attributes, "nodes_trueleafs", branches);
  const Ints false_is_leaf = tree_ints(attributes, "nodes_falseleafs", branches);
  const Reals members = tensor_reals(attributes, "membership_values");
  auto member = members.begin();
  for (int64_t i = 0; i < branches; ++i) {
    TreeDescription::Node& node = trees.nodes[i];
    require(modes[i] >= 0 && modes[i] < static_cast<int>(TreeTest::leaf), "a node has the unknown mode {}", modes[i]);
    node.test = static_cast<TreeTest>(modes[i]);
    node.if_true = position(node.if_true, true_is_leaf[i] != 0);
    node.if_false = position(node.if_false, false_is_leaf[i] != 0);
    if (node.test != TreeTest::member) continue;
    require(member != members.end(), "the attribute 'membership_values' has no set for node {}", i);
    while (member != members.end() && !std::isnan(*member)) node.members.push_back(*member++);
    if (member != members.end()) ++member;
  }
  const Ints targets = tree_ints(attributes, "leaf_targetids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i) trees.nodes.push_back({.votes = {{targets[i], weights[i]}}});
  return trees;
}

TreeDescription read_named_trees(const Attributes& attributes, const std::string& voter) {
  listed_reals(attributes, "nodes_hitrates");  // Only a hint.
  TreeDescription trees{.nodes = read_tests(attributes, listed_reals(attributes, "nodes_values")),
                        .base_values = listed_reals(attributes, "base_values")};
  const size_t count = trees.nodes.size();
  const Ints tree_ids = tree_ints(attributes, "nodes_treeids", count);
  const TreeNodeNames names(tree_ids, tree_ints(attributes, "nodes_nodeids", count));
  const Strings modes = of_length(attributes.get<Strings>("nodes_modes", {}), count, "nodes_modes");
  for (size_t i = 0; i < count; ++i) {
    TreeDescription::Node& node = trees.nodes[i];
    node.test = test_named(modes[i]);
    if (node.test == TreeTest::leaf) continue;
    node.if_true = names.find(tree_ids[i], node.if_true);
    node.if_false = names.find(tree_ids[i], node.if_false);
  }
  trees.roots = find_roots(trees.nodes, tree_ids);

  const Reals weights = listed_reals(attributes, voter + "_weights");
  const Ints voting_trees = tree_ints(attributes, voter + "_treeids", weights.size());
  const Ints voting_nodes = tree_ints(attributes, voter + "_nodeids", weights.size());
  const Ints targets = tree_ints(attributes, voter + "_ids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    trees.nodes[names.find(voting_trees[i], voting_nodes[i])].votes.push_back({targets[i], weights[i]});
  }
  return trees;
}

}  // namespace tinfer
