// Assembles a model in code, from operators and from other models:
//
//     tinfer::GraphBuilder graph;
//     auto x = graph.input("x", tinfer::DType::float32, {"N", 784});
//     auto y = graph.add("Relu", {graph.add("Gemm", {x, graph.constant(weights)}, {{"transB", 1}})});
//     tinfer::Model model = graph.build({{"y", y}});
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tinfer/model.hpp"
#include "tinfer/op/attributes.hpp"

namespace tinfer {

/// A value of a graph under construction. One made by default stands for an optional input that is left out.
class Wire {
 public:
  Wire() = default;

  explicit operator bool() const { return graph_ != nullptr; }

 private:
  friend class GraphBuilder;

  Wire(const void* graph, int id) : graph_(graph), id_(id) {}

  const void* graph_ = nullptr;
  int id_ = -1;
};

using Wires = std::vector<Wire>;

/// Types and shapes are inferred as the graph grows, so a call that contradicts them throws. It then has no effect.
class TINFER_API GraphBuilder {
 public:
  /// An integer, or the name of a symbol. Sizes with the same name are equal.
  struct Size {
    Size(std::integral auto value) : text(std::to_string(value)) {}
    Size(const char* name) : text(name) {}
    Size(std::string name) : text(std::move(name)) {}

    std::string text;
  };

  /// A subgraph, such as the "then_branch" of an If. `build` is called once: it declares the subgraph's inputs and adds
  /// its nodes on this same builder, and returns its outputs. It may read any earlier wire; its own end with it.
  struct Body {
    std::string attribute;
    std::function<Wires()> build;
  };

  /// The options hold the custom operators that the graph may use, and apply to each model that it builds.
  explicit GraphBuilder(LoadOptions options = {});
  GraphBuilder(GraphBuilder&&) noexcept;
  GraphBuilder& operator=(GraphBuilder&&) noexcept;
  ~GraphBuilder();

  /// Adds an input that is a tensor.
  Wire input(const std::string& name, DType dtype, const std::vector<Size>& shape);
  /// Adds an input of any kind, such as a sequence. A size whose text is "?" is unknown.
  Wire input(const ValueInfo& info);

  /// Adds a copy of `tensor`.
  Wire constant(const Tensor& tensor);

  /// Adds an operator as ONNX's latest opset defines it, and returns its first output. Outside ONNX's own domains, `op`
  /// has the domain in front: "com.example.Scale".
  Wire add(std::string_view op, const Wires& inputs, const Attributes& attributes = {});
  /// The same, for an operator with several outputs or with subgraphs.
  Wires add(std::string_view op, const Wires& inputs, const Attributes& attributes, int output_count,
            const std::vector<Body>& bodies = {});

  /// Adds all of a model file, whose inputs become inputs of this graph, and returns its outputs.
  Wires add_model(const std::string& path);
  /// Adds all of a model file, fed from `inputs`, and returns its outputs.
  Wires add_model(const std::string& path, const Wires& inputs);

  /// An input, or any tensor of an added model, by name. Where names clash, it is the first.
  Wire find(const std::string& name) const;

  /// What is known of a value so far.
  ValueInfo info(Wire wire) const;

  /// A model with all the inputs, in order, and these named outputs. The graph can go on growing afterwards.
  Model build(const std::vector<std::pair<std::string, Wire>>& outputs) const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace tinfer
