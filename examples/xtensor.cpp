// Runs a model on xtensor arrays and reads its output as one, with no copy either way.

#include <iostream>
#include <tinfer/tinfer.hpp>
#include <tinfer/xtensor.hpp>

namespace {

void expect(bool condition, const char* what) {
  if (!condition) throw tinfer::Error(tinfer::ErrorCode::invalid, std::string("expected ") + what);
}

bool can_adapt(auto&& array) try { return tinfer::from_xtensor(array).defined(); } catch (const tinfer::Error&) {
  return false;
}

}  // namespace

int main() try {
  tinfer::Session session(tinfer::Model::load("models/fashion_mnist.onnx"));

  // The array keeps the tensor's elements alive.
  const auto image = tinfer::as_xtensor<const float>(tinfer::load_npy("models/ankle_boot.npy"));
  expect(tinfer::from_xtensor(image).data<float>() == image.data(), "the same memory");

  // The model writes straight into the array.
  xt::xtensor<float, 2> scores = xt::zeros<float>({1, 10});
  session.run_into({tinfer::from_xtensor(image)}, {tinfer::from_xtensor(scores)});
  std::cout << "ankle boot: " << scores(0, 9) << '\n';
  expect(scores(0, 9) > 0.5F, "an ankle boot");

  // A temporary array is moved into the tensor.
  const auto outputs = session.run({tinfer::from_xtensor(xt::xarray<float>(0.9F * image))});
  const auto dimmed = tinfer::as_xtensor<const float>(outputs[0].tensor());
  std::cout << "dimmed:     " << dimmed(0, 9) << '\n';
  expect(dimmed.data() == outputs[0].tensor().data<float>() && dimmed(0, 9) > 0.5F, "an ankle boot, in place");

  expect(!can_adapt(xt::xtensor<float, 2, xt::layout_type::column_major>({2, 3}, 0.0F)), "column-major to be refused");
  return 0;
} catch (const tinfer::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
