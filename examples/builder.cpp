// Builds two models in code: one that wraps a model file, and one from operators and layers.
#include <cstdio>
#include <tinfer/tinfer.hpp>

namespace {

using tinfer::DType;
using tinfer::Tensor;
using tinfer::Wire;

// The classifier takes a batch of float images and gives probabilities. This takes one flat image and gives its class.
bool wrap_a_classifier() {
  tinfer::GraphBuilder graph;
  const Wire pixels = graph.input("pixels", DType::float32, {784});
  const Wire image = graph.add("Reshape", {pixels, graph.constant(Tensor::of<int64_t>({1, 1, 28, 28}))});
  const Wire probabilities = graph.add_model("models/fashion_mnist.onnx", {image})[0];
  const Wire best = graph.add("ArgMax", {probabilities}, {{"axis", 1}});

  tinfer::Session session(graph.build({{"class", best}}));
  const int label = session.run({tinfer::load_npy("models/ankle_boot.npy").reshaped({784})})[0].tensor().item<int>();
  std::printf("class %d\n", label);
  return label == 9;
}

void assemble_layers() {
  tinfer::GraphBuilder graph;
  const Wire x = graph.input("x", DType::float32, {"N", 3, "H", "W"});
  const Wire filters = graph.constant(Tensor::zeros(DType::float32, {8, 3, 3, 3}));
  const Wire features = graph.add("Conv", {x, filters}, {{"strides", tinfer::Ints{2, 2}}});
  std::printf("features: %s\n", to_string(graph.info(features)).c_str());

  try {
    graph.add("Conv", {features, filters});
  } catch (const tinfer::Error& error) {
    std::printf("refused: %s\n", error.what());
  }

  const tinfer::BatchNormResult norm = batch_norm_2d(graph, features, {.training = true});
  const Wire pooled = global_average_pool(graph, graph.add("Relu", {norm.output}));
  tinfer::Session session(graph.build({{"pooled", pooled}, {"running_variance", norm.running_variance}}));
  const auto outputs = session.run({Tensor::zeros(DType::float32, {2, 3, 9, 9})});
  std::printf("pooled: %s\n", to_string(outputs[0].tensor()).c_str());
}

}  // namespace

int main() try {
  assemble_layers();
  return wrap_a_classifier() ? 0 : 1;
} catch (const tinfer::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
