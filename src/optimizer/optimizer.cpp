#include "optimizer/optimizer.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/watch.hpp"
#include "graph/assumptions.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

constexpr auto kPasses = std::to_array<Pass>({
    // Portable simplification.
    {"inline-known-branches", inline_known_branches},
    {"recognize-recurrent", recognize_recurrent},
    {"fold-known-values", each_node<fold_known_values>},
    {"state-convolutions", each_node<state_convolutions>},
    {"lower-einsum", each_node<lower_einsum>},
    {"remove-no-ops", each_node<remove_no_ops>},
    {"merge-transposes", each_node<merge_transposes>},
    {"drop-unit-window-axes", each_node<drop_unit_window_axis>},
    {"recognize-dilations", each_node<recognize_dilation>},
    {"merge-views", each_node<merge_views>},
    {"add-bias-before-view", each_node<add_bias_before_view>},
    {"gather-before-dequantizing", each_node<gather_before_dequantizing>},

    // Operators that exporters spell out.
    {"recognize-activations", each_node<recognize_activations>},
    {"widen-half-floats", widen_half_floats},  // Until here, the dtype tells how exact a constant is.
    {"recognize-norms", each_node<recognize_norms>},
    {"fuse-zero-padding", each_node<fuse_zero_padding>},

    // Quantised matrix products, and the moves of codes between them.
    {"expand-qlinear-matmul", each_node<expand_qlinear_matmul>},
    {"fuse-quantized-attention", each_node<fuse_quantized_attention>},
    {"move-codes", each_node<move_codes>},
    {"remove-requantization", each_node<remove_requantization>},
    {"recognize-quantized-products", each_node<recognize_quantized_products>},
    {"fuse-quantized-epilogue", each_node<fuse_quantized_epilogue>},

    // Convolutions and their layout.
    {"fuse-quantized-convolutions", each_node<fuse_quantized_convolution>},
    {"move-to-channels-last", each_node<move_to_channels_last>},
    {"recognize-channel-norms", each_node<recognize_norms>},
    {"merge-channel-moves", each_node<merge_channel_moves>},
    {"split-slow-windows", each_node<split_slow_windows>},
    {"pack-convolutions", each_node<pack_convolution>},
    {"pack-quantized-convolutions", each_node<pack_quantized_convolution>},
    {"fuse-convolution-epilogue", each_node<fuse_convolution_epilogue>},
    {"pool-before-convolution", each_node<pool_before_convolution>},
    {"read-planes", each_node<read_planes>},
    {"convolve-in-bf16", each_node<convolve_in_bf16>},
    {"fuse-separable-convolutions", each_node<fuse_separable_convolutions>},
    {"fuse-squeeze-excite", each_node<fuse_squeeze_excite>},

    // Matrix products.
    {"select-rows-early", select_rows_early},
    {"fuse-attention", each_node<fuse_attention>},
    {"pack-block-weights", each_node<pack_block_weights>},
    {"keep-weights-half", keep_weights_half},
    {"fuse-block-epilogue", each_node<fuse_block_epilogue>},
    {"pack-weights", each_node<pack_weights>},
    {"pack-integer-weights", each_node<pack_integer_weights>},
    {"fuse-matmul-epilogue", each_node<fuse_matmul_epilogue>},
    {"merge-attention-projections", each_node<merge_attention_projections>},
    {"multiply-in-bf16", each_node<multiply_in_bf16>},

    // What the rewrites above leave behind.
    {"tabulate-codes", each_node<tabulate_codes>},
    {"compute-on-codes", each_node<compute_on_codes>},
    {"dequantize-in-product", each_node<dequantize_in_product>},
    {"fuse-codes-after-convolution", each_node<fuse_codes_after_convolution>},
    {"recognize-batch-norms", each_node<recognize_batch_norm>},
    {"fuse-batch-norm-activation", each_node<fuse_batch_norm_activation>},
    {"fuse-convolution-prologue", each_node<fuse_convolution_prologue>},
    {"join-convolutions", each_node<join_convolutions>},
    {"pack-stored-filters", each_node<pack_stored_filter>},
    {"merge-new-transposes", each_node<merge_transposes>},
    {"view-unit-transposes", each_node<view_unit_transposes>},
    {"merge-new-views", each_node<merge_views>},
    {"fuse-elementwise-chains", fuse_elementwise_chains},
});

/// From here on the passes lay out, pack and fuse for tinfer's own kernels, so backends choose their nodes before it.
constexpr auto kFirstCpuPass = std::ranges::find(kPasses, "expand-qlinear-matmul", &Pass::name);
static_assert(kFirstCpuPass != kPasses.end());

void check_pass_names(std::span<const std::string> names) {
  for (const std::string& name : names) {
    if (std::ranges::find(kPasses, name, &Pass::name) != kPasses.end()) continue;
    fail(ErrorCode::usage, "there is no pass named '{}'; the passes are {}", name, join(pass_names(), ", "));
  }
}

void run_passes(Graph& graph, std::span<const Pass> passes, std::span<const std::string> skipped) {
  for (const Pass& pass : passes) {
    if (std::ranges::find(skipped, pass.name) != skipped.end()) continue;
    Watch::current().check();
    try {
      pass.run(graph);
    } catch (const Error& error) {
      throw error.within(format("optimizer pass '{}'", pass.name));
    }
  }
}

/// Every pass walks the whole graph, and mostly waits for memory once that outgrows the caches.
/// GCC takes a function that only prefetches for one with no effect, and drops its calls unless they are inlined.
[[gnu::always_inline]] inline void prefetch_ahead(const Graph& graph, std::span<const NodeId> coming) {
  constexpr size_t kLead = 6;
  if (coming.size() <= 3 * kLead) return;
  const Node& farthest = graph.node(coming[3 * kLead]);
  __builtin_prefetch(&farthest.op);
  __builtin_prefetch(&farthest.outputs);
  const Node& middle = graph.node(coming[2 * kLead]);
  __builtin_prefetch(middle.op.get());
  __builtin_prefetch(middle.inputs.data());
  __builtin_prefetch(middle.outputs.data());
  for (const ValueId output : graph.node(coming[kLead]).outputs) {
    __builtin_prefetch(&graph.edge(output).fact);
    __builtin_prefetch(&graph.edge(output).producer);
  }
}

}  // namespace

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  names.reserve(kPasses.size());
  for (const Pass& pass : kPasses) names.emplace_back(pass.name);
  return names;
}

void rewrite_each_node(Graph& graph, FunctionRef<void(Patch&, const Node&)> rewrite) {
  const std::vector<NodeId> order = graph.refresh();
  for (size_t position = 0; position < order.size(); ++position) {
    prefetch_ahead(graph, std::span(order).subspan(position));
    const NodeId id = order[position];
    const Node& node = graph.node(id);
    if (!node.op) continue;
    if (graph.changed_since_refresh()) graph.update_fixed(id);
    Patch patch(graph, node.name);
    rewrite(patch, node);
  }
}

void optimize(Graph& graph, std::span<const std::string> unwanted,
              std::span<const std::shared_ptr<const Backend>> backends, Precision precision) {
  check_pass_names(unwanted);
  std::vector<std::string> skipped(unwanted.begin(), unwanted.end());
  if (precision != Precision::bf16) skipped.insert(skipped.end(), {"convolve-in-bf16", "multiply-in-bf16"});
  graph.remove_unused();
  const auto assumptions = std::make_shared<Assumptions>(graph);
  assumptions->watch(graph, [&] {
    run_passes(graph, {kPasses.begin(), kFirstCpuPass}, skipped);
    for (const auto& backend : backends) offer_to_backend(graph, backend);
    run_passes(graph, {kFirstCpuPass, kPasses.end()}, skipped);
  });
  graph.assumptions = assumptions;
}

}  // namespace tinfer
