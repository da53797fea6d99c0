#include "runtime/executor.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "core/poison.hpp"
#include "graph/analysis.hpp"
#include "ops/constant.hpp"
#include "support/test_ops.hpp"

namespace tinfer::testing {
namespace {

void sum_inputs(Context& c) {
  for (int64_t at = 0; at < c.output().size(); ++at) {
    float total = 0;
    for (int input = 0; input < c.input_count(); ++input) total += c.input(input).data<float>()[at];
    c.output().data<float>()[at] = total;
  }
}

ValueId add_keep_positive(Graph& graph, ValueId x) {
  const auto rules = [](Rules& r) {
    r.equal(r.output().dtype, DType::float32);
    r.equal(r.output().rank, 1);
  };
  return add_lambda(graph, {x}, rules, [](Context& c) {
    std::vector<float> kept = c.input(0).to_vector<float>();
    std::erase_if(kept, [](float value) { return value <= 0; });
    std::ranges::copy(kept, c.allocate(0, {std::ssize(kept)}).data<float>());
  });
}

class Runner {
 public:
  Runner(Graph& graph, ValueId output) : executor_(compile(graph, output), pool_) {}

  std::vector<float> operator()(const std::vector<Value>& inputs) {
    std::vector<Value> outputs;
    executor_.run(inputs, outputs);
    return outputs[0].tensor().to_vector<float>();
  }

 private:
  std::shared_ptr<const Program> compile(Graph& graph, ValueId output) {
    graph.add_output("y", output);
    REQUIRE(analyze(graph).empty());
    return Program::compile(graph, pool_);
  }

  ThreadPool pool_;
  Executor executor_;
};

using Floats = std::vector<float>;

}  // namespace

#ifdef __SANITIZE_ADDRESS__
TEST_CASE("under AddressSanitizer, a step can touch nothing in the arena but its operands") {
  Graph graph;
  const std::byte* waiting = nullptr;
  const ValueId x = add_input(graph, "x", {"5"});
  const ValueId first = add_lambda(graph, {x}, all_alike, [&](Context& c) {
    sum_inputs(c);
    waiting = c.output().raw();
  });
  const ValueId second = add_lambda(graph, {x}, all_alike, [&](Context& c) {
    sum_inputs(c);
    CHECK(__asan_address_is_poisoned(waiting));
    CHECK(__asan_address_is_poisoned(c.output().raw() + c.output().bytes()));
  });
  Runner run(graph, add_lambda(graph, {first, second}, all_alike, sum_inputs));
  CHECK(run({Tensor::of(Floats(5, 1))}) == Floats(5, 2));
}
#endif

TEST_CASE("a value stays intact until its last use, as shapes change and plans are evicted") {
  Graph graph;
  std::vector<ValueId> values{add_input(graph, "x", {"N"})};
  std::vector<float> factors{1};
  std::mt19937 random(1);
  for (int step = 0; step < 30; ++step) {
    const size_t other = random() % values.size();
    values.push_back(add_lambda(graph, {values.back(), values[other]}, all_alike, sum_inputs));
    factors.push_back(factors.back() + factors[other]);
  }
  Runner run(graph, values.back());
  for (int round = 0; round < 80; ++round) {
    const size_t size = random() % 40;
    CHECK(run({Tensor::of(Floats(size, 1))}) == Floats(size, factors.back()));
  }
}

TEST_CASE("what depends only on weights is computed once, at load") {
  Graph graph;
  int reads = 0;
  const OpPtr stored = make_op<StoredConstant>(DType::float32, Shape{2}, [&](Tensor& tensor, ThreadPool&) {
    ++reads;
    std::ranges::fill(tensor.values<float>(), 3);
  });
  const ValueId weight = graph.node(graph.add_node("w", stored, {})).output();
  const ValueId doubled = add_lambda(graph, {weight, weight}, all_alike, sum_inputs);
  Runner run(graph, add_lambda(graph, {add_input(graph, "x", {"2"}), weight, doubled}, all_alike, sum_inputs));
  CHECK(reads == 1);
  CHECK(run({Tensor::of<float>({1, 2})}) == Floats{10, 11});
  CHECK(reads == 1);
}

TEST_CASE("sizes that depend on data are checked in the run, which can then be repeated") {
  Graph graph;
  const ValueId kept = add_keep_positive(graph, add_input(graph, "x", {"4"}));
  Runner run(graph, add_lambda(graph, {kept, add_input(graph, "b", {"N"})}, all_alike, sum_inputs));
  const Tensor x = Tensor::of<float>({1, -1, 2, 0});
  CHECK_THROWS_WITH(run({x, Tensor::of<float>({1, 1, 1})}),
                    "node 'n0' (Test): output 0 has the shape [2], but the nodes that use it need [3]");
  CHECK(run({x, Tensor::of<float>({10, 20})}) == Floats{11, 22});
}

TEST_CASE("inputs are checked against the model before anything runs") {
  Graph graph;
  const ValueId x = add_input(graph, "x", {"N", "2"});
  const auto rules = [](Rules& r) {
    all_alike(r);
    r.at_most(r.input(0).shape[0], 3);
  };
  Runner run(graph, add_lambda(graph, {x}, rules, sum_inputs));
  CHECK_THROWS_WITH(run({}), "expected 1 inputs ('x'), got 0");
  CHECK_THROWS_WITH(run({Tensor(DType::float64, {1, 2})}), "input 'x': expected float32[N,2], got float64[1,2]");
  CHECK_THROWS_WITH(run({Tensor(DType::float32, {1, 3})}), "input 'x': expected float32[N,2], got float32[1,3]");
  CHECK_THROWS_WITH(run({Tensor(DType::float32, {4, 2})}),
                    "node 'n0' (Test) requires N <= 3, but the inputs have N = 4");
}

TEST_CASE("inputs that break an assumption run on the rules alone") {
  Graph graph;
  const ValueId padded = add_lambda(
      graph, {add_input(graph, "x", {"N"})},
      [](Rules& r) {
        const Dim size = r.input(0).shape[0];
        r.equal(r.output().dtype, DType::float32);
        if (!size.is(0)) r.assume_at_most(1, size);
        r.equal(r.output().shape, {size.is(0) ? Dim(2) : size});
      },
      [](Context& c) { std::ranges::fill(c.output().values<float>(), 1); });
  Runner run(graph, add_lambda(graph, {padded, padded}, all_alike, sum_inputs));
  CHECK(run({Tensor(DType::float32, {3})}) == Floats{2, 2, 2});
  CHECK(run({Tensor(DType::float32, {0})}) == Floats{2, 2});
  CHECK(run({Tensor(DType::float32, {3})}) == Floats{2, 2, 2});
}

}  // namespace tinfer::testing
