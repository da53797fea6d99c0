// The operator graph that loaders build, analysis annotates and the optimizer rewrites.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "inference/solver.hpp"
#include "tinfer/error.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

class Assumptions;
class Graph;
class SubgraphMemo;
using NodeId = int;
inline constexpr NodeId kNoNode = -1;

/// A type as a model file states it.
struct Declaration {
  /// An integer, a symbol's name (an identifier), or neither.
  struct Size {
    std::optional<int64_t> value;
    std::string name;
  };

  Value::Kind kind = Value::Kind::tensor;
  bool optional = false;
  DType dtype = DType::undefined;  ///< Of the tensor, or of a sequence's items.
  std::optional<std::vector<Size>> shape;
};

/// The body of a branch or loop. It sees nothing of the enclosing graph: the values that it captures are its last
/// inputs, and the last inputs of its node, in the same order for each of the node's subgraphs. A captured constant
/// is better repeated inside, where it can be packed.
struct Subgraph {
  std::shared_ptr<const Graph> graph;
  Facts inputs;                  ///< What analysis found to hold of the inputs on every run.
  std::optional<Error> failure;  ///< Why it cannot run. That is an error only if a run reaches it.
};

struct Node {
  std::string name;
  OpPtr op;                      ///< Null once the node is removed.
  std::vector<ValueId> inputs;   ///< kNoValue for an optional input that is absent.
  std::vector<ValueId> outputs;  ///< Never kNoValue: an unwanted output before a wanted one is a value with no name.
  std::vector<Subgraph> subgraphs;
  /// Whether the rules need nothing from a run: they hold wherever the graph's requirements do.
  bool settled = false;

  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kNoValue; }
  ValueId output() const { return outputs[0]; }

  /// The operator if it is a `T`, else null.
  template <class T>
  const T* as() const {
    return dynamic_cast<const T*>(op.get());
  }
};

/// As "node 'conv1' (Conv)".
std::string to_string(const Node& node);

struct Edge {
  std::string name;      ///< The model's name for the value; empty for one that tinfer introduced.
  Declaration declared;  ///< Binding for an input of the graph; for any other value, only a hint.
  Fact fact;
  NodeId producer = kNoNode;
  /// Whether the value is the same on every run. Such values, weights above all, are computed once, at load.
  bool fixed = false;
};

class Graph {
 public:
  struct Output {
    std::string name;
    ValueId value;
  };

  /// Where a run reads the value of an input symbol.
  struct SymbolSource {
    Symbol symbol;
    int input;
    int axis;
  };

  ValueId add_input(std::string name, Declaration declared);

  /// Adds a node whose inputs exist, with new unnamed values as its outputs.
  NodeId add_node(std::string name, OpPtr op, std::vector<ValueId> inputs, int output_count = 1,
                  std::vector<Subgraph> subgraphs = {});

  void add_output(std::string name, ValueId value);
  /// Replaces the outputs. It removes no node.
  void set_outputs(const std::vector<Output>& outputs);

  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }

  /// References to nodes and edges stay valid as the graph grows.
  int node_count() const { return static_cast<int>(nodes_.size()); }
  const Node& node(NodeId id) const { return nodes_[id]; }
  Node& node(NodeId id) { return nodes_[id]; }
  int value_count() const { return static_cast<int>(edges_.size()); }
  const Edge& edge(ValueId id) const { return edges_[id]; }
  Edge& edge(ValueId id) { return edges_[id]; }

  /// Each of these accepts kNoValue.
  const Fact& fact(ValueId id) const;
  bool is_fixed(ValueId id) const { return id != kNoValue && edges_[id].fixed; }
  const Node* producer(ValueId id) const;
  Facts facts(const std::vector<ValueId>& ids) const;

  /// How often a value is read, as an input of a node or as an output of the graph.
  int use_count(ValueId id) const { return uses_[id].count; }
  bool is_output(ValueId id) const { return uses_[id].as_output > 0; }
  /// The nodes that read a value, once for each time that they do.
  std::vector<NodeId> consumers(ValueId id) const;
  /// The node that reads a value, if that is its only use.
  const Node* sole_consumer(ValueId id) const;

  /// The nodes that the outputs need, each after those that it reads from.
  std::vector<NodeId> order() const;

  /// Works out whether a node's outputs are `fixed`, from whether its inputs are.
  void update_fixed(NodeId id);

  /// `order`, after `update_fixed` on each. Most passes change nothing, so it is kept until the graph changes.
  std::vector<NodeId> refresh();
  bool changed_since_refresh() const { return changed_; }

  /// Makes every use of `old_value` a use of `new_value`.
  void redirect(ValueId old_value, ValueId new_value);
  /// Removes a node if nothing uses its outputs, and then in turn those that only it used.
  void remove_if_unused(NodeId id);
  void remove_unused();

  Solver solver;
  std::vector<SymbolSource> symbol_sources;
  /// What has been inferred of the subgraphs at any depth, in the symbols of `solver`.
  std::shared_ptr<SubgraphMemo> subgraph_memo;
  /// Those of the graph as it was written, once it has been optimised.
  std::shared_ptr<const Assumptions> assumptions;

 private:
  /// Where a value is read: an input of a node, or with kNoNode an output of the graph. Knowing the position keeps a
  /// redirection quick however many inputs or outputs there are.
  struct UseSite {
    NodeId node;
    int position;
  };

  struct Uses {
    std::vector<UseSite> sites;  // Removed nodes stay listed, so that removal takes constant time.
    int count = 0;
    int as_output = 0;
  };

  ValueId add_edge(Edge edge);
  void count_uses(ValueId id, int change);

  std::deque<Node> nodes_;
  std::deque<Edge> edges_;
  std::vector<Uses> uses_;
  std::vector<int> output_uses_;  // By node, over all its outputs, of which a Split may have thousands.
  std::vector<NodeId> refreshed_order_;
  bool changed_ = true;
  std::vector<ValueId> inputs_;
  std::vector<Output> outputs_;
};

}  // namespace tinfer
