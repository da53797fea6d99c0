#include "tinfer/builder.hpp"

#include <doctest/doctest.h>

#include <algorithm>

#include "support/error_of.hpp"
#include "tinfer/op.hpp"
#include "tinfer/tinfer.hpp"

namespace tinfer {
namespace {

using doctest::Contains;

constexpr const char* kSampleModel = "models/fashion_mnist.onnx";

Floats first_output(const Model& model, std::initializer_list<Value> inputs) {
  return Session(model, {.threads = 1}).run(inputs)[0].tensor().to_vector<float>();
}

TEST_CASE("a built model runs, with operators that are expanded") {
  GraphBuilder graph;
  const Wire x = graph.input("x", DType::float32, {"N", 2});
  Tensor weights = Tensor::of<float>({3, 2}, {1, 0, 0, 1, -1, -1});
  const Wire product = graph.add("Gemm", {x, graph.constant(weights)}, {{"transB", 1}, {"alpha", 2.0F}});
  const Wire y = graph.add("Clip", {product, {}, graph.constant(Tensor::scalar(7.0F))});
  weights.data<float>()[0] = 100;
  CHECK(to_string(graph.info(y)) == "float32[N,3]");

  const Model model = graph.build({{"y", y}});
  CHECK(model.outputs()[0].name == "y");
  CHECK(first_output(model, {Tensor::of<float>({2, 2}, {1, 2, 3, 4})}) == Floats{2, 4, -6, 6, 7, -14});
  CHECK(first_output(graph.build({{"same", x}}), {Tensor::of<float>({1, 2}, {1, 2})}) == Floats{1, 2});
}

TEST_CASE("sizes are expressions, and later calls refine them") {
  GraphBuilder graph;
  const Wire x = graph.input("x", DType::float32, {"N", "C", "H", "W"});
  const Wire filters = graph.constant(Tensor::zeros(DType::float32, {8, 3, 3, 3}));
  const Wire y = graph.add("Conv", {x, filters}, {{"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}});
  CHECK(to_string(graph.info(y)) == "float32[N,8,(H+1)//2,(W+1)//2]");
  CHECK(to_string(graph.info(x)) == "float32[N,3,H,W]");
  const Wires halves = graph.add("Split", {y}, {{"axis", 1}, {"num_outputs", 2}}, 2);
  CHECK(to_string(graph.info(halves[1])) == "float32[N,4,(H+1)//2,(W+1)//2]");
}

TEST_CASE("a call that fails says why, and has no effect") {
  GraphBuilder graph;
  const Wire x = graph.input("x", DType::float32, {2, "K"});
  const Wire weights = graph.constant(Tensor::zeros(DType::float32, {4, 3}));
  const Wire bias = graph.constant(Tensor::zeros(DType::float32, {5}));
  // The product, which fixes K, is inferred before the sum fails.
  CHECK(error_of([&] { graph.add("Gemm", {x, weights, bias}); }) == Contains("float32[5]"));
  CHECK(to_string(graph.info(x)) == "float32[2,K]");

  CHECK(error_of([&] { graph.add("Rleu", {x}); }) == Contains("no such operator"));
  CHECK(error_of([&] { graph.add("Relu", {x}, {{"slope", 1}}); }) == Contains("unknown attribute 'slope'"));
  CHECK(error_of([&] { graph.add("Sum", {x, x}, {}, 2); }) == Contains("at most 1 outputs"));
  CHECK(error_of([&] { graph.add("Relu", {x}, {}, 2); }) == Contains("outputs"));
  CHECK(error_of([&] { graph.add("If", {x}); }) == Contains("'then_branch' is missing"));
  CHECK(error_of([&] { graph.input("x", DType::float32, {}); }) == Contains("a name of its own"));
  CHECK(error_of([&] { graph.input("z", DType::float32, {-1}); }) == Contains("'-1'"));
  CHECK(error_of([&] { graph.build({{"y", x}, {"y", x}}); }) == Contains("a name of its own"));
  CHECK(error_of([&] { graph.build({{"y", {}}}); }) == Contains("empty"));
  CHECK(error_of([&] { GraphBuilder().add("Relu", {x}); }) == Contains("another graph"));

  const Model model = graph.build({{"y", graph.add("Neg", {x})}});
  CHECK(first_output(model, {Tensor::of<float>({2, 1}, {1, 2})}) == Floats{-1, -2});
}

TEST_CASE("every operator is within reach, and refuses to go without inputs") {
  for (const OperatorInfo& op : supported_operators()) {
    const std::string name = op.domain.starts_with("ai.onnx") ? op.name : op.domain + "." + op.name;
    CAPTURE(name);
    const std::string error = error_of([&] { GraphBuilder().add(name, {}); }).c_str();
    CHECK(error.find("no such operator") == std::string::npos);
    if (op.name != "SequenceEmpty" && op.name != "OptionalHasElement") CHECK_FALSE(error.empty());
  }
}

TEST_CASE("subgraphs nest, and read the wires around them") {
  GraphBuilder graph;
  const Wire x = graph.input("x", DType::float32, {"N"});
  const Wire trips = graph.input("trips", DType::int64, {});
  const Wire zero = graph.constant(Tensor::scalar<int64_t>(0));
  Wire sum;
  const auto step = [&] {
    const Wire trip = graph.input("trip", DType::int64, {});
    const Wire go_on = graph.input("go_on", DType::boolean, {});
    sum = graph.input("x", DType::float32, {"N"});
    const GraphBuilder::Body first{"then_branch", [&] { return Wires{graph.add("Mul", {sum, sum})}; }};
    const GraphBuilder::Body later{"else_branch", [&] { return Wires{graph.add("Add", {sum, x})}; }};
    return Wires{go_on, graph.add("If", {graph.add("Equal", {trip, zero})}, {}, 1, {later, first})[0]};
  };
  const Wire y = graph.add("Loop", {trips, {}, x}, {}, 1, {{"body", step}})[0];
  CHECK(to_string(graph.info(y)) == "float32[N]");
  CHECK(error_of([&] { graph.add("Relu", {sum}); }) == Contains("a subgraph that has ended"));

  const Model model = graph.build({{"y", y}});
  CHECK(model.inputs().size() == 2);
  CHECK(first_output(model, {Tensor::of<float>({3, 4}), Tensor::scalar<int64_t>(3)}) == Floats{15, 24});
}

TEST_CASE("what a branch needs does not bind the graph around it") {
  GraphBuilder graph;
  const Wire x = graph.input("x", DType::float32, {"N"});
  const Wire which = graph.input("which", DType::boolean, {});
  const auto dot = [&] { return Wires{graph.add("MatMul", {x, graph.constant(Tensor::of<float>({2, 1}, {1, 1}))})}; };
  const Wires y = graph.add("If", {which}, {}, 1, {{"then_branch", dot}, {"else_branch", [&] { return Wires{x}; }}});
  const Model model = graph.build({{"y", y[0]}});
  CHECK(first_output(model, {Tensor::of<float>({1, 2}), Tensor::scalar(true)}) == Floats{3});
  CHECK(first_output(model, {Tensor::of<float>({1, 2, 3}), Tensor::scalar(false)}) == Floats{1, 2, 3});
}

class FillWithAttribute final : public Op {
 public:
  explicit FillWithAttribute(const Attributes& attributes) : value_(attributes.get<float>("value")) {}

  std::string_view name() const override { return "Fill"; }
  void rules(Rules& r) const override { r.alike(r.output(), r.inputs<1>()[0]); }
  void eval(Context& c) const override { std::ranges::fill(c.output().values<float>(), value_); }

 private:
  float value_;
};

TEST_CASE("a custom operator is added by its domain and name") {
  GraphBuilder graph({.operators = OperatorSet().with<FillWithAttribute>("com.example", "Fill")});
  const Wire x = graph.input("x", DType::float32, {"N"});
  const Wire y = graph.add("com.example.Fill", {x}, {{"value", 4.0F}});
  CHECK(to_string(graph.info(y)) == "float32[N]");
  CHECK(error_of([&] { graph.add("com.example.Fill", {x}, {{"value", 4.0F}, {"axis", 0}}); }) == Contains("'axis'"));
  CHECK(first_output(graph.build({{"y", y}}), {Tensor::of<float>({1, 2})}) == Floats{4, 4});
}

TEST_CASE("an input may be a sequence") {
  GraphBuilder graph;
  const Wire items = graph.input({.name = "items", .kind = Value::Kind::sequence, .dtype = DType::float32});
  const Model model = graph.build({{"count", graph.add("SequenceLength", {items})}});
  CHECK(model.inputs()[0].kind == Value::Kind::sequence);
  CHECK(to_string(model.outputs()[0]) == "int64[]");
}

TEST_CASE("a model file is extended at either end") {
  const Tensor image = load_npy("models/ankle_boot.npy");
  const Model original = Model::load(kSampleModel);
  const Floats scores = first_output(original, {image});

  GraphBuilder after;
  const Wire best = after.add("ArgMax", after.add_model(kSampleModel), {{"axis", 1}});
  CHECK(to_string(after.info(after.find(original.inputs()[0].name))) == to_string(original.inputs()[0]));
  CHECK(first_output(after.build({{"best", best}}), {image})[0] == std::ranges::max_element(scores) - scores.begin());

  GraphBuilder before;
  const Wire flat = before.input("flat", DType::float64, {image.size()});
  const Wire shaped =
      before.add("Reshape", {flat, before.constant(Tensor::of(Ints(image.shape().begin(), image.shape().end())))});
  CHECK(error_of([&] { before.add_model(kSampleModel, {shaped}); }) == Contains("got float64"));
  CHECK(error_of([&] { before.add_model(kSampleModel, {}); }) == Contains("expected 1 inputs"));
  const Wire fed = before.add("Cast", {shaped}, {{"to", static_cast<int64_t>(image.dtype())}});
  const Model model = before.build({{"scores", before.add_model(kSampleModel, {fed})[0]}});
  const Floats extended = first_output(model, {image.cast(DType::float64).reshaped({image.size()})});
  REQUIRE(extended.size() == scores.size());
  for (size_t index = 0; index < scores.size(); ++index) CHECK(extended[index] == doctest::Approx(scores[index]));
}

}  // namespace
}  // namespace tinfer
