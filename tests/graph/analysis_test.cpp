#include "graph/analysis.hpp"

#include <doctest/doctest.h>

#include "support/test_ops.hpp"

namespace tinfer::testing {
namespace {

std::string requirements_of(const Graph& graph) {
  std::vector<Condition> conditions;
  for (const Requirement& requirement : graph.solver.requirements()) conditions.push_back(requirement.condition);
  return join(conditions, "; ");
}

}  // namespace

TEST_CASE("dtype, rank and sizes flow backwards to an input that declares nothing") {
  Graph graph;
  const ValueId x = graph.add_input("x", {});
  const ValueId middle = add_lambda(graph, {add_lambda(graph, {x}, all_alike)}, all_alike);
  const ValueId y = add_lambda(graph, {middle}, [](Rules& r) {
    const auto [input] = r.inputs<1>();
    r.equal(input.dtype, DType::float32);
    r.equal(input.shape, {input.shape[0], 7});
    r.equal(r.output().dtype, DType::int64);
    r.equal(r.output().shape, {input.shape[0] * 2});
  });
  CHECK(analyze(graph).empty());
  CHECK(to_string(graph.fact(x)) == "float32[x_0,7]");
  CHECK(to_string(graph.fact(y)) == "int64[2*x_0]");
}

TEST_CASE("symbols found equal are merged everywhere, and the equality becomes a requirement") {
  Graph graph;
  const ValueId a = add_input(graph, "a", {"p", "90"});
  const ValueId b = add_input(graph, "b", {"q", "k"});
  const ValueId earlier = add_lambda(graph, {b}, all_alike);
  add_lambda(graph, {a, b}, all_alike);
  CHECK(analyze(graph).empty());
  CHECK(to_string(graph.fact(earlier)) == "float32[p,90]");
  CHECK(requirements_of(graph) == "p == q; k == 90");
}

TEST_CASE("a bound on a symbol simplifies what was inferred before it") {
  Graph graph;
  const ValueId x = add_input(graph, "x", {"S"});
  const ValueId cut =
      add_lambda(graph, {x}, [](Rules& r) { r.equal(r.output().shape, {min(r.input(0).shape[0], 512)}); });
  add_lambda(graph, {x}, [](Rules& r) { r.at_most(r.input(0).shape[0], 512); });
  CHECK(analyze(graph).empty());
  CHECK(to_string(graph.fact(cut).dim(0)) == "S");
  CHECK(requirements_of(graph) == "S <= 512");
}

TEST_CASE("broadcasting a symbol against a number does not fix the symbol") {
  Graph graph;
  const ValueId a = add_input(graph, "a", {"N"});
  const ValueId y = add_lambda(graph, {a, add_input(graph, "b", {"4"})}, [](Rules& r) {
    r.given(r.input(0).shape, r.input(1).shape,
            [&](const Dims& left, const Dims& right) { r.equal(r.output().shape, r.broadcast(left, right)); });
  });
  CHECK(analyze(graph).empty());
  CHECK(graph.fact(y).dim(0).is(4));
  CHECK(to_string(graph.fact(a)) == "float32[N]");
  CHECK(requirements_of(graph) == "N in (1, 4)");
}

TEST_CASE("a size that depends on data gets one symbol, which later nodes share") {
  Graph graph;
  const ValueId found = add_lambda(graph, {add_input(graph, "x", {"8"})}, [](Rules& r) {
    r.equal(r.output().dtype, DType::int64);
    r.equal(r.output().rank, 1);
  });
  const ValueId y = add_lambda(graph, {found}, all_alike);
  CHECK(analyze(graph).empty());
  CHECK(to_string(graph.fact(y)) == "int64[test_1]");
  CHECK(graph.fact(found).dim(0) == graph.fact(y).dim(0));
  CHECK_FALSE(graph.solver.is_plannable(graph.fact(y).dim(0)));
}

TEST_CASE("each contradiction is reported with its node and both facts") {
  Graph graph;
  const ValueId a = add_input(graph, "a", {"2", "3"});
  add_lambda(graph, {a, add_input(graph, "b", {"2", "4"})}, all_alike);
  add_lambda(graph, {a}, [](Rules& r) { r.equal(r.input(0).dtype, DType::int8); });
  const std::vector<Error> problems = analyze(graph);
  REQUIRE(problems.size() == 2);
  CHECK(std::string(problems[0].what()) ==
        "node 'n0' (Test): axis 1 of 'n0' is 3, but axis 1 of 'b' is 4 (inputs: 'a' float32[2,3], 'b' float32[2,4])");
  CHECK(std::string(problems[1].what()) ==
        "node 'n1' (Test): 'a' is float32, expected int8 (inputs: 'a' float32[2,3])");
}

}  // namespace tinfer::testing
