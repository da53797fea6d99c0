// A graph that is inferred as it grows, and whose latest additions can be taken back.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "loaders/builder.hpp"

namespace tinfer {

class Draft {
 public:
  /// Withdraws all that is added during its life, and all that is learnt from that, unless it is kept. Withdrawn nodes
  /// stay in the graph, where nothing may read them any more.
  class Attempt {
   public:
    enum class Kind : uint8_t { plain, subgraph };

    explicit Attempt(Draft& draft, Kind kind = Kind::plain);
    Attempt(const Attempt&) = delete;
    Attempt& operator=(const Attempt&) = delete;
    ~Attempt();

    void keep() { kept_ = true; }

    const NodeId first_node;
    const ValueId first_value;

   private:
    Draft& draft_;
    Solver solver_;
    std::map<std::string, Dim> symbols_;
    size_t journal_size_;
    std::optional<ValueId> subgraph_start_;
    bool kept_ = false;
  };

  Graph& graph() { return graph_; }

  ValueId add_input(const std::string& name, const Declaration& declared);
  /// Those of the innermost subgraph that is being built, or else of the whole graph.
  ValueIds inputs() const;
  bool in_subgraph() const { return subgraph_start_.has_value(); }

  /// Infers the nodes from `first` on, in order. A contradiction throws.
  void infer(NodeId first);

  bool is_usable(ValueId id) const;
  /// With all that has been learnt about symbols since it was inferred.
  Fact fact(ValueId id);

 private:
  Graph graph_;
  std::map<std::string, Dim> symbols_;
  std::vector<bool> withdrawn_;                    // By value; those past its end are not.
  std::vector<std::pair<ValueId, Fact>> journal_;  // What facts were before the open attempts changed them.
  std::optional<ValueId> subgraph_start_;
  int open_attempts_ = 0;
};

/// The value in one graph for each of another.
using ValueMap = std::map<ValueId, ValueId>;

/// The nodes from `first` on that `outputs` need, in order.
std::vector<NodeId> nodes_for(const Graph& graph, const ValueIds& outputs, NodeId first = 0);

/// Adds a node to `to`, with nothing that was inferred of it. `copies` has its inputs, and gains its outputs.
void copy_node(const Graph& from, NodeId id, Graph& to, ValueMap& copies);

}  // namespace tinfer
