// Small ONNX models, written a node a line, for the tests of the public interface.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "tinfer/tensor.hpp"

namespace tinfer::testing {

struct TextGraph;

struct TextValue {
  std::string name;
  DType dtype = DType::float32;
  std::vector<std::string> sizes;  ///< Each is a number or a symbol's name.
};

struct TextNode {
  std::string op;
  std::vector<std::string> inputs;
  std::string output;
  std::map<std::string, std::variant<int64_t, std::vector<int64_t>>> attributes;
  std::shared_ptr<const TextGraph> body;
};

struct TextGraph {
  std::vector<TextValue> inputs;
  std::map<std::string, Tensor> weights;
  std::vector<TextNode> nodes;
  std::vector<std::string> outputs;
};

/// The model's file, at opset 21.
std::vector<std::byte> onnx_bytes(const TextGraph& graph);

/// Seeded float32 elements from -1 to 1.
Tensor noise(const Shape& shape);

/// The elements as bytes, for comparing bits.
std::string bits_of(const Tensor& tensor);

/// `length` Sin nodes in a row, on float32[N].
TextGraph chain_of_sines(int length);

/// A Loop of `trips` (int64[]) trips from `x` (float32[N,256]) to `y`. Its body reads the carried value as "old" and
/// the weight "w" (float32[256,256]), and gives the next as `next`.
TextGraph loop_graph(std::vector<TextNode> body, const std::string& next);

}  // namespace tinfer::testing
