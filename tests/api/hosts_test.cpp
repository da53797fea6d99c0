// What a run leaves of its host: the floating-point state and the heap.

#include <dlfcn.h>
#include <doctest/doctest.h>
#include <malloc.h>

#include <algorithm>
#include <cstdlib>

#include "core/float_mode.hpp"
#include "support/onnx_text.hpp"
#include "tinfer/tinfer.hpp"

namespace tinfer::testing {
namespace {

constexpr float kDenormal = 1e-40F;

/// AddressSanitizer has an allocator of its own.
size_t heap_bytes() {
  if (void* const count = dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes")) {
    return reinterpret_cast<size_t (*)()>(count)();
  }
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

bool keeps_denormals() {
  const volatile float value = kDenormal;
  return value * 2 != 0;
}

TEST_CASE("a run flushes denormals, and restores the caller's state even if it fails") {
  const TextGraph graph{
      .inputs = {{"x", DType::float32, {"N"}}, {"i", DType::int64, {}}},
      .nodes = {{"Add", {"x", "x"}, "sum"}, {"Gather", {"sum", "i"}, "y"}},
      .outputs = {"y"},
  };
  Session session(Model::load(onnx_bytes(graph)), {.threads = 2});
  Tensor x(DType::float32, {1 << 20});
  std::ranges::fill(x.values<float>(), kDenormal);
  const auto run = [&](int64_t index) { return session.run({x, Tensor::scalar(index)})[0].tensor().data<float>()[0]; };
  CHECK(run(x.size() - 1) == (kFlushDenormalBits ? 0 : 2 * kDenormal));
  CHECK(keeps_denormals());
  CHECK_THROWS_AS(run(x.size()), Error);
  CHECK(keeps_denormals());

  const FlushDenormals callers_own;
  run(0);
  CHECK(keeps_denormals() == (kFlushDenormalBits == 0));
}

// TINFER_MEMORY_RUNS asks for more runs.
TEST_CASE("the heap stays flat over planned, dynamic and failing runs of changing shapes") {
  TextGraph graph = loop_graph({{"Neg", {"old"}, "new"}}, "new");
  graph.inputs.push_back({"v", DType::float32, {"M"}});
  graph.inputs.push_back({"i", DType::int64, {}});
  graph.nodes.insert(graph.nodes.end(), {{"NonZero", {"v"}, "found"}, {"Gather", {"v", "i"}, "picked"}});
  graph.outputs.insert(graph.outputs.end(), {"found", "picked"});
  Session session(Model::load(onnx_bytes(graph)), {.threads = 1});
  const Tensor ones = noise({1000, 256});
  const auto run = [&](int64_t rows, int64_t length, int64_t index) {
    const auto first = [&](const Shape& shape) { return Tensor::view(DType::float32, shape, ones.raw()); };
    session.run_named({{"x", first({rows, 256})},
                       {"trips", Tensor::scalar(int64_t{2})},
                       {"v", first({length})},
                       {"i", Tensor::scalar(index)}});
  };
  int64_t step = 0;
  const auto heap_after = [&](int64_t runs) {
    for (const int64_t end = step + runs; step < end; ++step) {
      run(1 + step % 101, 1 + step % 997, 0);
      if (step % 10 == 0) CHECK_THROWS_AS(run(1 + step % 101, 1, 1), Error);
    }
    // The same shapes come last each time, so that the same plans and blocks are held.
    for (int64_t rows = 128; rows > 95; --rows) run(rows, 1, 0);
    return static_cast<int64_t>(heap_bytes());
  };
  const char* asked = std::getenv("TINFER_MEMORY_RUNS");
  const int64_t before = heap_after(1000);
  CHECK(heap_after(asked != nullptr ? std::stoll(asked) : 4000) - before < 32 << 10);
}

}  // namespace
}  // namespace tinfer::testing
