#include "tinfer/layers.hpp"

#include "core/error.hpp"

namespace tinfer {
namespace {

std::string data_format(Layout layout) { return layout == Layout::nchw ? "NCHW" : "NHWC"; }

int checked_rank(const ValueInfo& x, std::string_view layer, int least, int most) {
  const int rank = x.kind == Value::Kind::tensor && x.shape ? static_cast<int>(x.shape->size()) : -1;
  require(least <= rank && rank <= most, "{}: expected an input of rank {}, got {}", layer,
          least == most ? std::to_string(least) : format("{} or {}", least, most), to_string(x));
  return rank;
}

/// A list with `value` for each channel of `x`.
Wire fill_channels(GraphBuilder& graph, Wire x, int axis, float value) {
  const Wire channels = graph.add("Shape", {x}, {{"start", axis}, {"end", axis + 1}});
  const Tensor element = Tensor::of<float>({value}).cast(graph.info(x).dtype);
  return graph.add("ConstantOfShape", {channels}, {{"value", element}});
}

BatchNormResult batch_norm(GraphBuilder& graph, Wire x, const BatchNormOptions& options, int dimensions) {
  const std::string layer = format("batch_norm_{}d", dimensions);
  const int rank = checked_rank(graph.info(x), layer, dimensions == 1 ? 2 : dimensions + 2, dimensions + 2);
  const auto or_filled = [&](Wire given, float value) {
    return given ? given : fill_channels(graph, x, options.layout == Layout::nchw ? 1 : rank - 1, value);
  };
  const Wires inputs{x, or_filled(options.weight, 1), or_filled(options.bias, 0), or_filled(options.running_mean, 0),
                     or_filled(options.running_variance, 1)};
  const Attributes attributes{{"epsilon", options.epsilon},
                              {"momentum", options.momentum},
                              {"training_mode", int64_t{options.training}},
                              {"convention", "PyTorch"},
                              {"data_format", data_format(options.layout)}};
  if (!options.training) return {.output = graph.add("BatchNormalization", inputs, attributes)};
  const Wires outputs = graph.add("BatchNormalization", inputs, attributes, 5);
  return {.output = outputs[0],
          .batch_mean = outputs[3],
          .batch_variance = outputs[4],
          .running_mean = outputs[1],
          .running_variance = outputs[2]};
}

Wire global_pool(GraphBuilder& graph, std::string_view op, Wire x, Layout layout) {
  const bool batched = checked_rank(graph.info(x), op, 3, 4) == 4;
  Ints dropped = layout == Layout::nchw ? Ints{2, 3} : Ints{1, 2};
  if (!batched) {
    x = graph.add("Unsqueeze", {x, graph.constant(Tensor::of(Ints{0}))});
    dropped.push_back(0);
  }
  const Wire pooled = graph.add(op, {x}, {{"data_format", data_format(layout)}});
  return graph.add("Squeeze", {pooled, graph.constant(Tensor::of(dropped))});
}

}  // namespace

BatchNormResult batch_norm_1d(GraphBuilder& graph, Wire x, const BatchNormOptions& options) {
  return batch_norm(graph, x, options, 1);
}

BatchNormResult batch_norm_2d(GraphBuilder& graph, Wire x, const BatchNormOptions& options) {
  return batch_norm(graph, x, options, 2);
}

BatchNormResult batch_norm_3d(GraphBuilder& graph, Wire x, const BatchNormOptions& options) {
  return batch_norm(graph, x, options, 3);
}

Wire global_average_pool(GraphBuilder& graph, Wire x, Layout layout) {
  return global_pool(graph, "GlobalAveragePool", x, layout);
}

Wire global_max_pool(GraphBuilder& graph, Wire x, Layout layout) {
  return global_pool(graph, "GlobalMaxPool", x, layout);
}

Wire global_min_pool(GraphBuilder& graph, Wire x, Layout layout) {
  return global_pool(graph, "GlobalMinPool", x, layout);
}

}  // namespace tinfer
