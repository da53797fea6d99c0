#include <doctest/doctest.h>

#include <algorithm>
#include <functional>
#include <stdexcept>

#include "support/onnx_text.hpp"
#include "tinfer/tinfer.hpp"

namespace tinfer::testing {
namespace {

using Floats = std::vector<float>;
using Sizes = std::vector<int64_t>;

/// Of "x" (float32[N,3]): "flat" is a view of "relu", "where" depends on data, and "most" goes through N*N*3 elements.
std::vector<std::byte> sample_bytes(const std::vector<std::string>& outputs) {
  return onnx_bytes({.inputs = {{"x", DType::float32, {"N", "3"}}},
                     .weights = {{"all", Tensor::of(Sizes{-1})}, {"a", Tensor::of(Sizes{1})}},
                     .nodes = {{"Relu", {"x"}, "relu"},
                               {"Reshape", {"relu", "all"}, "flat"},
                               {"NonZero", {"flat"}, "where"},
                               {"Unsqueeze", {"x", "a"}, "column"},
                               {"Sub", {"column", "x"}, "pairs"},
                               {"Softmax", {"pairs"}, "shares"},
                               {"ReduceMax", {"shares", "a"}, "most"}},
                     .outputs = outputs});
}

Model sample_model(const std::vector<std::string>& outputs) { return Model::load(sample_bytes(outputs)); }

Tensor sample_input() { return Tensor::of<float>({2, 3}, {1, -2, 3, -4, 5, -6}); }

Error error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error;
  }
  throw std::logic_error("expected an Error");
}

TEST_CASE("a model in memory tells the facts of any tensor, and computes any") {
  const std::vector<std::byte> bytes = sample_bytes({"most"});
  const Inspection inspection = inspect(bytes);
  CHECK(to_string(inspection.value("pairs")) == "float32[N,N,3]");
  CHECK(error_of([&] { inspection.value("absent"); }).code() == ErrorCode::usage);
  CHECK(to_string(inspect(onnx_bytes(loop_graph({{"Neg", {"old"}, "new"}}, "new"))).value("new")) == "float32[N,256]");

  Session session(Model::load(bytes, {.outputs = {"relu"}}));
  CHECK(session.run_named({{"x", sample_input()}})[0].tensor().to_vector<float>() == Floats{1, 0, 3, 0, 5, 0});
}

TEST_CASE("a model states its requirements") {
  const Model model = Model::load(onnx_bytes({.inputs = {{"x", DType::float32, {"1", "1", "L"}}},
                                              .weights = {{"w", noise({1, 1, 5})}},
                                              .nodes = {{"Conv", {"x", "w"}, "y"}},
                                              .outputs = {"y"}}));
  CHECK(model.requirements() == std::vector<std::string>{"L >= 5"});
}

TEST_CASE("output shapes need no elements, and are absent where they depend on data") {
  const std::vector<Value> inputs{Tensor::view(DType::float32, {1000000, 3}, nullptr)};
  const auto shapes = sample_model({"flat", "where", "a"}).output_shapes(inputs);
  CHECK((shapes == std::vector<std::optional<Shape>>{Shape{3000000}, std::nullopt, Shape{1}}));
  CHECK_THROWS_WITH(Session(sample_model({"flat"})).run(inputs), "the elements of input 'x' are null");
}

TEST_CASE("outputs of every origin reach the caller's buffers") {
  Session session(sample_model({"flat", "relu", "x", "a", "where", "most"}));
  std::vector<Value> outputs{Tensor(DType::float32, {6}),    Tensor(DType::float32, {2, 3}),
                             Tensor(DType::float32, {2, 3}), Tensor(DType::int64, {1}),
                             Tensor(DType::int64, {1, 3}),   Value()};
  const std::vector<Value> buffers = outputs;
  const std::vector<Value> inputs{sample_input()};
  session.run_into(inputs, outputs);
  const std::vector<Value> expected = session.run(inputs);
  for (size_t index = 0; index < outputs.size(); ++index) {
    CHECK((bits_of(outputs[index].tensor()) == bits_of(expected[index].tensor())));
    if (buffers[index].is_tensor()) CHECK((buffers[index].tensor().raw() == outputs[index].tensor().raw()));
  }
}

TEST_CASE("the last operator writes straight into a buffer, through a view too, and nowhere beside it") {
  // The cap leaves no room for a copy of the output.
  Session session(sample_model({"flat"}), {.threads = 2, .memory_limit = 1000});
  const Tensor x = noise({33333, 3});
  Floats memory(x.size() + 2, 7);
  session.run_into({x}, {Tensor::view(DType::float32, {x.size()}, &memory[1])});
  Floats expected{7};
  for (const float value : x.values<float>()) expected.push_back(std::max(value, 0.0F));
  expected.push_back(7);
  CHECK((memory == expected));
  CHECK(error_of([&] { session.run({x}); }).code() == ErrorCode::limit);
}

TEST_CASE("a buffer that does not fit is an error") {
  Session session(sample_model({"flat", "relu", "where"}));
  const Tensor x = sample_input();
  const Tensor flat(DType::float32, {6});
  const std::pair<std::vector<Value>, std::string> cases[] = {
      {{flat}, "expected 3 output buffers, got 1"},
      {{Tensor(DType::int32, {6}), {}, {}}, "output 'flat' is float32[6], but its buffer is int32[6]"},
      {{Tensor(DType::float32, {5}), {}, {}}, "output 'flat' is float32[6], but its buffer is float32[5]"},
      {{{}, {}, Tensor(DType::int64, {1, 2})}, "output 'where' is int64[1,3], but its buffer is int64[1,2]"},
      {{Tensor::view(DType::float32, {6}, nullptr), {}, {}}, "the buffer of output 'flat' is null"},
      {{Tensor::view(DType::float32, {6}, x.data<float>() + 5), {}, {}},
       "the buffer of output 'flat' overlaps input 'x'"},
      {{flat, flat.reshaped({2, 3}), {}}, "the buffers of outputs 'flat' and 'relu' overlap"}};
  for (auto [outputs, message] : cases) {
    const std::vector<Value> inputs{x};
    CHECK(error_of([&inputs, &session, &buffers = outputs] { session.run_into(inputs, buffers); }).what() == message);
  }
  CHECK(session.run({x})[2].tensor().to_vector<int64_t>() == Sizes{0, 2, 4});
}

TEST_CASE("a cap refuses a run that needs more, and does not count outputs that the caller keeps") {
  Session session(sample_model({"most", "relu"}), {.memory_limit = 1 << 20});
  CHECK(error_of([&] { session.run({noise({1000, 3})}); }).code() == ErrorCode::limit);
  std::vector<std::vector<Value>> kept;
  for (int run = 0; run < 1000; ++run) kept.push_back(session.run({noise({60, 3})}));
  CHECK(session.memory_held() <= 1 << 20);
}

TEST_CASE("a cap stops a loop whose values grow") {
  const TextGraph graph = loop_graph({{"Concat", {"old", "old"}, "new", {{"axis", int64_t{0}}}}}, "new");
  Session session(Model::load(onnx_bytes(graph)), {.memory_limit = 1 << 20});
  const auto run = [&](int64_t trips) { return session.run({noise({1, 256}), Tensor::scalar(trips)}); };
  CHECK(error_of([&] { run(12); }).code() == ErrorCode::limit);
  CHECK((run(8)[0].tensor().shape() == Shape{256, 256}));
}

TEST_CASE("a session gives its memory back, logs its plans, and runs again") {
  std::vector<std::string> lines;
  Session session(sample_model({"most"}), {.log = [&](const std::string& line) { lines.push_back(line); }});
  const Tensor x = noise({300, 3});
  const Tensor before = session.run({x})[0].tensor();
  session.run({x});
  CHECK(session.memory_held() >= 300 * 300 * 3 * sizeof(float));
  REQUIRE(lines.size() == 1);
  CHECK(lines[0].starts_with("planned for float32[300,3]"));
  session.release_memory();
  CHECK(session.memory_held() == 0);
  CHECK((bits_of(session.run({x})[0].tensor()) == bits_of(before)));
}

}  // namespace
}  // namespace tinfer::testing
