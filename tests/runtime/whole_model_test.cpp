// What the runtime promises of every model, tried on a small one of each kind.

#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>

#include "graph/analysis.hpp"
#include "loaders/builder.hpp"
#include "optimizer/optimizer.hpp"
#include "runtime/executor.hpp"
#include "support/allocations.hpp"
#include "support/onnx_text.hpp"
#include "support/temporary_folder.hpp"
#include "support/test_ops.hpp"
#include "tinfer/tinfer.hpp"

namespace tinfer::testing {
namespace {

ValueId weights(Builder& b, const Shape& shape) {
  Tensor tensor = noise(shape);
  for (float& value : tensor.values<float>()) value *= 0.1F;
  return b.constant(tensor);
}

ValueId dense(Builder& b, ValueId x, int64_t in, int64_t out) {
  return b("Add", {b("MatMul", {x, weights(b, {in, out})}), weights(b, {out})});
}

ValueId conv(Builder& b, ValueId x, int64_t in, int64_t out, int64_t size, int64_t stride = 1, int64_t groups = 1) {
  return b("Conv", {x, weights(b, {out, in / groups, size, size}), weights(b, {out})},
           {{"pads", Ints(4, size / 2)}, {"strides", Ints(2, stride)}, {"group", groups}});
}

ValueId perceptron(Builder& b, ValueId x) {
  return b("Softmax", {dense(b, b("Relu", {dense(b, x, 32, 640)}), 640, 10)});
}

ValueId residual_network(Builder& b, ValueId x) {
  x = b("MaxPool", {b("Relu", {conv(b, x, 3, 64, 7, 2)})}, {{"kernel_shape", Ints{3, 3}}});
  x = b("Relu", {b("Add", {x, conv(b, x, 64, 64, 3)})});
  x = b("Concat", {x, conv(b, x, 64, 32, 1)}, {{"axis", int64_t{1}}});
  return dense(b, b("Flatten", {b("GlobalAveragePool", {conv(b, x, 96, 128, 3, 2)})}), 128, 10);
}

ValueId mobile_network(Builder& b, ValueId x) {
  x = b("HardSwish", {conv(b, conv(b, x, 3, 16, 3, 2), 16, 96, 1)});
  x = conv(b, b("Relu", {conv(b, x, 96, 96, 3, 1, 96)}), 96, 48, 1);
  x = b("Mul", {x, b("Sigmoid", {conv(b, b("GlobalAveragePool", {x}), 48, 48, 1)})});
  x = b("Transpose", {b("Reshape", {x, b.ints({0, 2, 24, 24, 24})})}, {{"perm", Ints{0, 2, 1, 3, 4}}});
  return conv(b, b("Reshape", {x, b.ints({0, 48, 24, 24})}), 48, 48, 5, 2, 48);
}

ValueId transformer(Builder& b, ValueId x) {
  const auto heads = [&](const Ints& order) {
    return b("Transpose", {b("Reshape", {dense(b, x, 128, 128), b.ints({0, 0, 4, 32})})}, {{"perm", order}});
  };
  const ValueId scores = b("Softmax", {b("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})})});
  const ValueId mixed = b("Transpose", {b("MatMul", {scores, heads({0, 2, 1, 3})})}, {{"perm", Ints{0, 2, 1, 3}}});
  x = b("LayerNormalization", {b("Add", {x, b("Reshape", {mixed, b.ints({0, 0, 128})})}), weights(b, {128})});
  return dense(b, b("Gelu", {dense(b, x, 128, 512)}), 512, 128);
}

ValueId recurrent_network(Builder& b, ValueId x) {
  return b("LSTM", {x, weights(b, {1, 1024, 64}), weights(b, {1, 1024, 256})}, {{"hidden_size", int64_t{256}}});
}

struct ModelKind {
  std::string name;
  ValueId (*build)(Builder&, ValueId);
  Shape item;  ///< The input's shape after its first axis, which is symbolic.

  std::shared_ptr<const Program> compile(ThreadPool& pool) const {
    Graph graph;
    Strings sizes{"N"};
    for (const int64_t size : item) sizes.push_back(std::to_string(size));
    Builder builder(graph, name);
    graph.add_output("y", build(builder, add_input(graph, "x", sizes)));
    REQUIRE(analyze(graph).empty());
    optimize(graph);
    return Program::compile(graph, pool);
  }

  std::vector<Value> inputs(int64_t count) const {
    Shape shape{count};
    for (const int64_t size : item) shape.push_back(size);
    return {noise(shape)};
  }
};

std::vector<ModelKind> model_kinds() {
  return {{"perceptron", perceptron, {32}},
          {"residual", residual_network, {3, 61, 61}},
          {"mobile", mobile_network, {3, 48, 48}},
          {"transformer", transformer, {70, 128}},
          {"recurrent", recurrent_network, {3, 64}}};
}

TEST_CASE("a run at a known shape allocates only its output, also after a run at another") {
  for (const ModelKind& kind : model_kinds()) {
    INFO(kind.name);
    ThreadPool pool;
    Executor executor(kind.compile(pool), pool);
    const std::vector<Value> inputs[] = {kind.inputs(3), kind.inputs(1)};
    std::vector<Value> outputs;
    for (int run = 0; run < 8; ++run) {
      const int64_t before = allocation_count;
      executor.run(inputs[run % 2], outputs);
      const int64_t allocations = allocation_count - before;
      if (run >= 4) CHECK(allocations == 1);
    }
  }
}

TEST_CASE("whole models give the same bits on any number of threads") {
  for (const ModelKind& kind : model_kinds()) {
    const auto bits_on = [&](int threads, int64_t count) {
      ThreadPool pool(threads);
      std::vector<Value> outputs;
      Executor(kind.compile(pool), pool).run(kind.inputs(count), outputs);
      return bits_of(outputs[0].tensor());
    };
    for (const int64_t count : {1, 5}) {
      const std::string expected = bits_on(1, count);
      for (const int threads : {2, 3, 7}) {
        INFO(kind.name, " of ", count, " on ", threads, " threads");
        CHECK((bits_on(threads, count) == expected));
      }
    }
  }
}

TEST_CASE_FIXTURE(InTemporaryFolder, "a loaded model does not need its file") {
  const std::string original = "models/fashion_mnist.onnx";
  const std::string copy = path("model.onnx");
  std::filesystem::copy_file(original, copy);
  const Model model = Model::load(copy);
  std::ofstream(copy) << "overwritten in place";
  const auto scores = [](const Model& loaded) {
    return Session(loaded).run({load_npy("models/ankle_boot.npy")})[0].tensor().to_vector<float>();
  };
  CHECK(scores(model) == scores(Model::load(original)));
}

}  // namespace
}  // namespace tinfer::testing
