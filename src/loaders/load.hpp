// From a model file of any supported format to a graph.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.hpp"
#include "tinfer/model.hpp"

namespace tinfer {

/// A node as the file has it, which loading turned into the nodes from `first` up to `end`.
struct SourceNode {
  std::string name;
  std::string op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  NodeId first = kNoNode;
  NodeId end = kNoNode;
};

/// In order, for each subgraph by its address, and for the model's own graph under null.
using SourceNodes = std::map<const Graph*, std::vector<SourceNode>>;

struct LoadedModel {
  /// Not yet analysed, with its nodes in an order in which they can run.
  Graph graph;
  /// The format, producer, opsets and the model's own key-value pairs.
  std::map<std::string, std::string> metadata;
  /// Each operator that tinfer lacks, with its domain and opset. Their nodes are in the graph, with no rules, so
  /// that a dump can go on past them; evaluating one throws.
  std::vector<std::string> unsupported;
  SourceNodes source_nodes;
};

/// It heeds the options that choose what is read: the operators, inputs, outputs and signature.
/// Errors name the node and the cause; the caller adds the file.
LoadedModel load_model(const std::string& path, const LoadOptions& options = {});

/// The graph reads its weights from `bytes`, which must outlive it.
LoadedModel load_model(std::span<const std::byte> bytes, const LoadOptions& options = {});

}  // namespace tinfer
