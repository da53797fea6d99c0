// Adds regions of a GraphDef to a graph, with every call inlined.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>

#include "loaders/builder.hpp"
#include "loaders/tensorflow/body.hpp"
#include "loaders/tensorflow/importer.hpp"

namespace tinfer {

using TfAttributes = std::map<std::string_view, const tf::AttrValue*>;

/// A region, ready to be given its arguments.
struct TfCallee {
  const TfBody* body;
  TfRegion region;
  TfAttributes attributes;  ///< Those of a function's call, to which the function's nodes may refer.
};

/// A variable is the constant that it holds, and so is its handle.
class TfInliner {
 public:
  /// It builds the graph of `model`. `top` is the GraphDef's own body.
  TfInliner(LoadedModel& model, const TfBody& top, const TfLibrary& library, std::shared_ptr<const File> file,
            const GraphDefRequest& request)
      : model_(model), top_(top), library_(library), file_(std::move(file)), request_(request) {}

  /// Adds the nodes that the callee's results need to `graph`, and returns those results.
  ValueIds call(Graph& graph, const TfCallee& callee, const ValueIds& arguments);
  /// Calls `add`, and counts what it adds as nested one deeper.
  ValueIds nest(FunctionRef<ValueIds()> add);

  /// An empty graph for a branch or loop.
  std::shared_ptr<Graph> new_subgraph();
  /// Gives a graph its outputs, and removes what they do not need.
  void finish(Graph& graph, const std::vector<Graph::Output>& outputs);

  /// The unsupported operators that are left in the finished model.
  Strings unsupported() const;

 private:
  ValueIds add_region(Graph& graph, const TfCallee& callee, const ValueIds& arguments);
  ValueIds add_node(Graph& graph, const TfCallee& around, int id, const ValueIds& inputs);
  ValueIds expand(Graph& graph, const TfCallee& around, const TfNode& node, const ValueIds& inputs);
  ValueIds add_operator(Graph& graph, const TfBody& body, const TfNode& node, const TfAttributes& attributes,
                        const ValueIds& inputs);
  OpPtr constant(const TfNode& node, const TfAttributes& attributes);
  std::vector<TfCallee> callees(const TfCallee& around, const TfNode& node, const TfAttributes& attributes,
                                std::initializer_list<std::string_view> keys);
  TfCallee function(std::string_view name, TfAttributes attributes);
  std::string unique_name(const TfBody& body, TfTensor tensor);
  std::vector<SourceNode>& sources_of(const Graph& graph);
  void spend(size_t work);

  LoadedModel& model_;
  const TfBody& top_;
  const TfLibrary& library_;
  std::shared_ptr<const File> file_;
  const GraphDefRequest& request_;
  std::map<std::string_view, TfBody> functions_;
  std::unordered_map<const void*, OpPtr> constants_;  // By message: each is made once, however often it is inlined.
  std::unordered_map<std::string, int> name_counts_;
  std::map<OpPtr, std::string> unsupported_;
  std::vector<std::shared_ptr<Graph>> subgraphs_;  // Source nodes go by their addresses, which must not be reused.
  int depth_ = 0;
  size_t work_ = 0;
};

/// Adds a node that stands alone, outside any graph or function.
ValueIds translate_node_def(Builder& b, const tf::NodeDef& definition, const ValueIds& inputs, int output_count);

/// If: `inputs` are the condition and the arguments, and `branches` the one for true and the one for false.
ValueIds add_tensorflow_if(TfInliner& inliner, Graph& graph, const std::string& name,
                           std::span<const TfCallee> branches, const ValueIds& inputs);

/// Case: the first input is the position of the branch. One that is out of range means the last.
ValueIds add_tensorflow_case(TfInliner& inliner, Graph& graph, const std::string& name,
                             std::span<const TfCallee> branches, const ValueIds& inputs);

ValueIds add_tensorflow_while(TfInliner& inliner, Graph& graph, const std::string& name, const TfCallee& condition,
                              const TfCallee& body, const ValueIds& inputs);

}  // namespace tinfer
