// One model on many threads. The `thread-sanitize` preset builds this file on its own.

#include <doctest/doctest.h>

#include <atomic>
#include <chrono>
#include <latch>
#include <limits>
#include <optional>
#include <thread>

#include "support/onnx_text.hpp"
#include "tinfer/tinfer.hpp"

namespace tinfer::testing {
namespace {

using Sizes = std::vector<int64_t>;

TextGraph encoder_graph() {
  return {.inputs = {{"x", DType::float32, {"N", "24", "128"}}},
          .weights = {{"wq", noise({128, 128})},
                      {"up", noise({128, 256})},
                      {"down", noise({256, 128})},
                      {"scale", noise({128})},
                      {"split", Tensor::of(Sizes{0, 0, 4, 32})},
                      {"merge", Tensor::of(Sizes{0, 0, 128})}},
          .nodes = {{"MatMul", {"x", "wq"}, "projected"},
                    {"Reshape", {"projected", "split"}, "q_heads"},
                    {"Reshape", {"x", "split"}, "heads"},
                    {"Transpose", {"q_heads"}, "q", {{"perm", Sizes{0, 2, 1, 3}}}},
                    {"Transpose", {"heads"}, "k", {{"perm", Sizes{0, 2, 3, 1}}}},
                    {"Transpose", {"heads"}, "v", {{"perm", Sizes{0, 2, 1, 3}}}},
                    {"MatMul", {"q", "k"}, "scores"},
                    {"Softmax", {"scores"}, "shares"},
                    {"MatMul", {"shares", "v"}, "mixed"},
                    {"Transpose", {"mixed"}, "tokens", {{"perm", Sizes{0, 2, 1, 3}}}},
                    {"Reshape", {"tokens", "merge"}, "attended"},
                    {"Add", {"x", "attended"}, "sum"},
                    {"LayerNormalization", {"sum", "scale"}, "normed"},
                    {"MatMul", {"normed", "up"}, "wide"},
                    {"Gelu", {"wide"}, "active"},
                    {"MatMul", {"active", "down"}, "y"}},
          .outputs = {"y"}};
}

/// Eight threads run `model` at changing shapes. Some of their sessions have workers of their own, and some a cap.
void check_on_eight_threads(const Model& model, const std::vector<std::vector<Value>>& cases) {
  constexpr int kThreads = 8;
  constexpr int kRuns = 6;
  std::vector<std::vector<std::string>> results(kThreads);
  std::latch start(kThreads);
  const auto work = [&](int thread) {
    Session session(model, {.threads = 1 + thread % 2, .memory_limit = thread % 4 < 2 ? 0 : size_t{1} << 30});
    start.arrive_and_wait();
    for (int run = 0; run < kRuns; ++run) {
      results[thread].push_back(bits_of(session.run(cases[(thread + run) % cases.size()])[0].tensor()));
      if (run == thread) session.release_memory();
    }
  };
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) threads.emplace_back(work, thread);
  threads.clear();

  // The reference comes last, so that whatever is set up at first use is raced for.
  std::vector<std::string> expected;
  Session alone(model, {.threads = 1});
  for (const std::vector<Value>& inputs : cases) expected.push_back(bits_of(alone.run(inputs)[0].tensor()));
  for (int thread = 0; thread < kThreads; ++thread) {
    for (int run = 0; run < kRuns; ++run) CHECK((results[thread][run] == expected[(thread + run) % cases.size()]));
  }
}

TEST_CASE("eight threads on one convolutional network give the single-threaded bits") {
  check_on_eight_threads(Model::load("models/fashion_mnist.onnx"), {{noise({1, 1, 28, 28})}, {noise({5, 1, 28, 28})}});
}

TEST_CASE("eight threads on one transformer give the single-threaded bits") {
  check_on_eight_threads(Model::load(onnx_bytes(encoder_graph())), {{noise({1, 24, 128})}, {noise({4, 24, 128})}});
}

TEST_CASE("eight threads on one loop give the single-threaded bits") {
  const TextGraph graph = loop_graph({{"MatMul", {"old", "w"}, "product"}, {"Tanh", {"product"}, "new"}}, "new");
  check_on_eight_threads(Model::load(onnx_bytes(graph)), {{noise({1, 256}), Tensor::scalar<int64_t>(7)},
                                                          {noise({40, 256}), Tensor::scalar<int64_t>(3)}});
}

TEST_CASE("another thread cancels an endless loop with no nodes, and the session runs again") {
  Session session(Model::load(onnx_bytes(loop_graph({}, "old"))));
  const Tensor x = noise({1, 256});
  const auto code_of_run = [&](int64_t trips, const std::stop_token& stop) -> std::optional<ErrorCode> {
    try {
      session.run({x, Tensor::scalar(trips)}, {.stop = stop});
      return std::nullopt;
    } catch (const Error& error) {
      return error.code();
    }
  };
  std::optional<ErrorCode> outcome;
  std::atomic<bool> ended = false;
  std::jthread runner([&](const std::stop_token& stop) {
    do outcome = code_of_run(std::numeric_limits<int64_t>::max(), stop);
    while (outcome == ErrorCode::usage);
    ended = true;
  });
  // A second call is refused once the loop is under way.
  while (!ended && code_of_run(0, {}) != ErrorCode::usage) std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  runner.request_stop();
  runner.join();
  CHECK((outcome == ErrorCode::cancelled));
  CHECK((bits_of(session.run({x, Tensor::scalar<int64_t>(3)})[0].tensor()) == bits_of(x)));
}

}  // namespace
}  // namespace tinfer::testing
