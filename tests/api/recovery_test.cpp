// A session after a run that did not finish.

#include <doctest/doctest.h>

#include <limits>

#include "support/allocations.hpp"
#include "support/error_of.hpp"
#include "support/onnx_text.hpp"
#include "tinfer/tinfer.hpp"

namespace tinfer::testing {
namespace {

Tensor trips(int64_t count) { return Tensor::of(Shape{}, std::vector<int64_t>{count}); }

TextGraph product_loop() {
  return loop_graph({{"MatMul", {"old", "w"}, "product"}, {"Tanh", {"product"}, "new"}}, "new");
}

/// Attends to a cache that grows by its input.
TextGraph decoder() {
  return {.inputs = {{"x", DType::float32, {"1", "2", "S", "64"}}, {"past", DType::float32, {"1", "2", "P", "64"}}},
          .nodes = {{"Concat", {"past", "x"}, "present", {{"axis", int64_t{2}}}},
                    {"Transpose", {"present"}, "keys", {{"perm", std::vector<int64_t>{0, 1, 3, 2}}}},
                    {"MatMul", {"x", "keys"}, "scores"},
                    {"Softmax", {"scores"}, "shares"},
                    {"MatMul", {"shares", "present"}, "y"}},
          .outputs = {"y", "present"}};
}

/// Fails each allocation of a session's first three runs in turn. The run is then tried again, and all three must give
/// the answers of a session that was left alone.
void check_each_failure(const TextGraph& graph, const SessionOptions& options, const std::vector<Value>& inputs) {
  constexpr int kRuns = 3;
  const Model model = Model::load(onnx_bytes(graph));
  const auto answers = [&](int64_t failing) {
    Session session(model, options);
    std::vector<Value> outputs;
    outputs.reserve(kRuns);
    failing_allocation = failing == 0 ? 0 : allocation_count + failing;
    while (outputs.size() < kRuns) {
      try {
        outputs.push_back(session.run(inputs)[0]);
      } catch (const Error& error) {
        REQUIRE(failing_allocation.exchange(0) != 0);
        CHECK(error.code() == ErrorCode::limit);
      }
    }
    const bool was_reached = failing_allocation.exchange(0) <= allocation_count;
    std::string bits;
    for (const Value& output : outputs) bits += bits_of(output.tensor());
    return std::pair(bits, was_reached);
  };
  const std::string expected = answers(0).first;
  int64_t failing = 1;
  for (bool more = true; more; ++failing) {
    const auto [bits, was_reached] = answers(failing);
    REQUIRE_MESSAGE((bits == expected), "after allocation ", failing);
    more = was_reached;
  }
  CHECK(failing > 10);
}

TEST_CASE("a session outlives the failure of any allocation") {
  for (const int threads : {1, 3}) {
    CAPTURE(threads);
    check_each_failure(product_loop(), {.threads = threads}, {noise({64, 256}), trips(2)});
    check_each_failure(decoder(), {.threads = threads, .state = {{"present", "past"}}}, {noise({1, 2, 48, 64})});
  }
}

TEST_CASE("an endless loop is stopped, and the session runs again") {
  Session session(Model::load(onnx_bytes(product_loop())));
  const Tensor x = noise({2, 256});
  const std::string expected = bits_of(session.run({x, trips(2)})[0].tensor());
  const auto endless = [&](const RunOptions& options) {
    return error_of([&] { session.run({x, trips(std::numeric_limits<int64_t>::max())}, options); });
  };
  CHECK(endless({.timeout_seconds = 0.02}) == doctest::Contains("timeout of 0.02 seconds"));
  CHECK(endless({.should_stop = [] { return true; }}) == doctest::Contains("cancelled"));
  CHECK(endless({.timeout_seconds = -1}) == doctest::Contains("expected 0 or more"));
  CHECK(bits_of(session.run({x, trips(2)}, {.timeout_seconds = 600})[0].tensor()) == expected);
}

TEST_CASE("loading has a timeout") {
  const TextGraph chain = chain_of_sines(20000);
  CHECK(error_of([&] { Model::load(onnx_bytes(chain), {.timeout_seconds = 1e-9}); }) == doctest::Contains("timeout"));
}

TEST_CASE("memory that is freed no longer counts against the limit") {
  const Limits usual = limits();
  set_limits({.memory_bytes = 1 << 30});
  const auto take = [] { return Tensor(DType::uint8, {600 << 20}); };
  Tensor first = take();
  CHECK(error_of(take) == doctest::Contains("over the limit memory_bytes=1073741824"));
  first = {};
  CHECK(error_of(take) == "");
  set_limits(usual);
}

}  // namespace
}  // namespace tinfer::testing
