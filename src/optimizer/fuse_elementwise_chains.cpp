#include <algorithm>
#include <map>

#include "ops/math/binary.hpp"
#include "ops/math/elementwise_chain.hpp"
#include "ops/math/unary.hpp"
#include "optimizer/match.hpp"
#include "optimizer/match_quantized.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

/// A longer run becomes several chains, which bounds the work on each and the buffers that it needs.
constexpr size_t kMaxChainLength = 16;
/// A chain needs all its inputs at once, where the separate nodes of a long sum would free each in turn.
constexpr int kMaxVaryingInputs = 5;

/// A node as a step of a chain.
struct ChainLink {
  const Node* node;
  ElementwiseChain::Function function;
  std::vector<ValueId> operands;
};

std::optional<ChainLink> link_of(const Graph& graph, const Node& node) {
  using kernels::BinaryFunction;
  if (!node.op || !node.settled || node.outputs.size() != 1 || graph.is_fixed(node.output())) return std::nullopt;
  const Fact& result = graph.fact(node.output());
  if (!has_known_sizes(result)) return std::nullopt;
  const ValueId x = node.input(0);
  if (const auto y = match_quantized(graph, node.output()); y && y->uniform) {
    return ChainLink{&node, ElementwiseChain::Quantize{*y->uniform}, {x}};
  }
  if (const auto y = match_dequantized(graph, node.output()); y && y->uniform) {
    return ChainLink{&node, ElementwiseChain::Dequantize{*y->uniform}, {x}};
  }
  if (result.dtype != DType::float32) return std::nullopt;
  if (const auto* unary = node.as<Unary>()) return ChainLink{&node, unary->function(), {x}};
  if (const auto activation = activation_of(graph, node)) return ChainLink{&node, *activation, {x}};
  const auto* binary = node.as<Binary>();
  if (!binary) return std::nullopt;
  if (binary->function() <= BinaryFunction::prelu) return ChainLink{&node, binary->function(), node.inputs};
  const bool squares = binary->function() == BinaryFunction::pow && graph.fact(node.input(1)).scalar() == 2;
  if (squares && graph.fact(x).shape == result.shape) return ChainLink{&node, BinaryFunction::mul, {x, x}};
  return std::nullopt;
}

/// The links that end in `last`, each after those that it reads. One joins when all its readers have. A node with a
/// smaller result stays outside, where it is computed once and not for each repeat.
std::vector<ChainLink> gather_chain(const Graph& graph, const ChainLink& last) {
  std::vector<ChainLink> links;
  std::vector<ChainLink> ready{last};
  std::map<ValueId, int> reads;  // Of the chain's inputs so far.
  const auto varies = [&](const auto& entry) { return !graph.is_fixed(entry.first); };
  while (!ready.empty() && links.size() < kMaxChainLength && std::ranges::count_if(reads, varies) < kMaxVaryingInputs) {
    const Node& node = *links.emplace_back(std::move(ready.back())).node;
    ready.pop_back();
    reads.erase(node.output());
    for (const ValueId input : node.inputs) {
      if (input == kNoValue || ++reads[input] < graph.use_count(input)) continue;
      const Node* producer = graph.producer(input);
      if (!producer || graph.fact(input).shape != graph.fact(node.output()).shape) continue;
      if (auto link = link_of(graph, *producer)) ready.push_back(std::move(*link));
    }
  }
  // Codes are a quarter of the size, so each chain that reads them dequantises them for itself.
  for (const auto& [input, count] : reads) {
    if (!match_dequantized(graph, input) || graph.fact(input).shape != graph.fact(last.node->output()).shape) continue;
    if (auto link = link_of(graph, *graph.producer(input))) links.push_back(std::move(*link));
  }
  std::ranges::reverse(links);
  return links;
}

void replace_by_chain(Patch& patch, const std::vector<ChainLink>& links) {
  std::vector<ValueId> inputs;
  std::vector<ElementwiseChain::Step> steps;
  std::map<ValueId, ElementwiseChain::Operand> operands;
  for (const ChainLink& link : links) {
    ElementwiseChain::Step step{.name = std::string(link.node->op->name()), .function = link.function};
    for (const ValueId value : link.operands) {
      if (!operands.contains(value)) {
        operands[value] = {.is_input = true, .index = static_cast<int>(inputs.size())};
        inputs.push_back(value);
      }
      step.operands.push_back(operands[value]);
    }
    operands[link.node->output()] = {.is_input = false, .index = static_cast<int>(steps.size())};
    steps.push_back(std::move(step));
  }
  patch.replace(links.back().node->output(), patch.add(make_op<ElementwiseChain>(std::move(steps)), std::move(inputs)));
}

/// Such a tensor stays in the L1 cache anyway.
bool fits_one_block(const Fact& fact) {
  const auto size = product(fact.shape.value_or(Dims{})).constant();
  return size && *size <= ElementwiseChain::kBlockSize;
}

}  // namespace

void fuse_elementwise_chains(Graph& graph) {
  std::vector<NodeId> order = graph.refresh();
  // Readers come first, so that each chain is met at its end.
  std::ranges::reverse(order);
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    const auto last = link_of(graph, node);
    if (!last || fits_one_block(graph.fact(node.output()))) continue;
    const std::vector<ChainLink> links = gather_chain(graph, *last);
    if (links.size() < 2) continue;
    Patch patch(graph, node.name);
    replace_by_chain(patch, links);
  }
}

}  // namespace tinfer
