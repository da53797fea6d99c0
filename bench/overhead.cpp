// What one run of a tiny model costs through each interface: tinfer_overhead MODEL
// The model has one float32 input and one output. Its symbolic sizes are taken to be 1.

#include <tinfer/tinfer.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <tinfer/tinfer.hpp>
#include <vector>

namespace {

/// Prints the median over batches, which are long enough for the clock's own cost not to matter.
void report(const char* name, const auto& run) {
  constexpr int kBatches = 201;
  constexpr int kRunsPerBatch = 1000;
  std::vector<double> times(kBatches);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    for (int count = 0; count < kRunsPerBatch; ++count) run();
    time = std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / kRunsPerBatch;
  }
  std::ranges::sort(times);
  std::printf("%-24s %6.0f ns\n", name, times[kBatches / 2]);
}

void check(tinfer_status status) {
  if (status != TINFER_OK) throw std::runtime_error(tinfer_last_error());
}

tinfer_value* wrap(const tinfer::Tensor& tensor) {
  tinfer_value* value = nullptr;
  check(tinfer_value_wrap(static_cast<tinfer_dtype>(tensor.dtype()), tensor.rank(), tensor.shape().data(), tensor.raw(),
                          &value));
  return value;
}

void time_c(const char* path, const tinfer::Tensor& x, const tinfer::Tensor& y) {
  tinfer_model* model = nullptr;
  tinfer_session* session = nullptr;
  check(tinfer_model_load(path, nullptr, &model));
  check(tinfer_session_create(model, nullptr, &session));
  tinfer_value* input = wrap(x);
  tinfer_value* buffer = wrap(y);
  report("C, new output", [&] {
    tinfer_value* output = nullptr;
    check(tinfer_session_run(session, &input, 1, &output, 1, nullptr));
    tinfer_value_free(output);
  });
  report("C, caller's buffer", [&] { check(tinfer_session_run(session, &input, 1, &buffer, 1, nullptr)); });
  tinfer_value_free(buffer);
  tinfer_value_free(input);
  tinfer_session_free(session);
  tinfer_model_free(model);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: tinfer_overhead MODEL");
  const auto model = tinfer::Model::load(argv[1]);
  tinfer::Shape shape;
  for (const tinfer::Dimension& size : model.inputs().at(0).shape.value()) shape.push_back(size.value.value_or(1));
  const auto x = tinfer::Tensor::of(shape, std::vector<float>(shape.product(), 0.5F));

  tinfer::Session session(model);
  const std::vector<tinfer::Value> inputs{x};
  std::vector<tinfer::Value> buffers = session.run(inputs);
  report("C++, new output", [&] { session.run({x}); });
  report("C++, caller's buffer", [&] { session.run_into(inputs, buffers); });
  time_c(argv[1], x, buffers.at(0).tensor());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
