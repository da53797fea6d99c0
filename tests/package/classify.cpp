// Prints the best class that the model argv[1] gives the array argv[2].
#include <algorithm>
#include <cstdio>
#include <tinfer/tinfer.hpp>

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  tinfer::Session session(tinfer::Model::load(argv[1]));
  const auto scores = session.run({tinfer::load_npy(argv[2])})[0].tensor().to_vector<float>();
  std::printf("%td\n", std::ranges::max_element(scores) - scores.begin());
} catch (const tinfer::Error& error) {
  std::puts(error.what());
  return static_cast<int>(error.code());
}
