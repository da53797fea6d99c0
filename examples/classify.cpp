// Loads a model, lists what it takes and gives, and classifies an image.

#include <algorithm>
#include <iostream>
#include <tinfer/tinfer.hpp>

int main() try {
  const auto model = tinfer::Model::load("models/fashion_mnist.onnx");
  for (const auto& input : model.inputs()) std::cout << "input  " << input.name << ": " << to_string(input) << '\n';
  for (const auto& output : model.outputs()) std::cout << "output " << output.name << ": " << to_string(output) << '\n';

  tinfer::Session session(model);
  const auto outputs = session.run({tinfer::load_npy("models/ankle_boot.npy")});

  const auto scores = outputs[0].tensor().values<float>();
  const auto best = std::ranges::max_element(scores) - scores.begin();
  std::cout << "class " << best << ", with probability " << scores[best] << '\n';
  constexpr int kAnkleBoot = 9;
  return best == kAnkleBoot ? 0 : 1;
} catch (const tinfer::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
