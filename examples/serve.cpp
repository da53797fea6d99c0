// One model serves several threads. Each has a capped session and its own output buffer, and is cancelled at the end.

#include <atomic>
#include <iostream>
#include <latch>
#include <thread>
#include <tinfer/tinfer.hpp>
#include <utility>
#include <vector>

namespace {

constexpr int kWorkers = 4;
constexpr int kAnkleBoot = 9;

/// Answers until it is stopped, and says whether all went well.
bool serve(const tinfer::Model& model, const tinfer::Tensor& image, std::latch& ready, const std::stop_token& stop) {
  bool answered = false;
  try {
    tinfer::Session session(model, {.threads = 1, .memory_limit = 16 << 20});
    const std::vector<tinfer::Value> inputs{image};
    const tinfer::Shape shape = model.output_shapes(inputs)[0].value();
    std::vector<float> scores(shape.product());
    std::vector<tinfer::Value> outputs{tinfer::Tensor::view(tinfer::DType::float32, shape, scores.data())};
    do {
      session.run_into(inputs, outputs, {.stop = stop});
      if (!std::exchange(answered, true)) ready.count_down();
    } while (scores[kAnkleBoot] > 0.5F);
  } catch (const tinfer::Error& error) {
    if (error.code() == tinfer::ErrorCode::cancelled) return true;
    std::cerr << error.what() << '\n';
  }
  if (!answered) ready.count_down();
  return false;
}

}  // namespace

int main() try {
  const auto log = [](const std::string& line) { std::cout << line << '\n'; };
  const auto model = tinfer::Model::load("models/fashion_mnist.onnx", {.log = log});
  const tinfer::Tensor image = tinfer::load_npy("models/ankle_boot.npy");

  std::latch ready(kWorkers);
  std::atomic<int> served = 0;
  std::vector<std::jthread> workers(kWorkers);
  for (std::jthread& worker : workers) {
    worker = std::jthread([&](const std::stop_token& stop) { served += serve(model, image, ready, stop) ? 1 : 0; });
  }
  ready.wait();
  workers.clear();  // Cancels the runs in progress.
  std::cout << served << " workers served until they were cancelled\n";
  return served == kWorkers ? 0 : 1;
} catch (const tinfer::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
