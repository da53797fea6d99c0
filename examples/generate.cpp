// Greedy generation, from token ids to token ids: `generate MODEL COUNT TOKEN...`. The session keeps the cache.

#include <algorithm>
#include <iostream>
#include <numeric>
#include <tinfer/tinfer.hpp>

namespace {

using Tokens = std::vector<int64_t>;

tinfer::Tensor as_batch(const Tokens& row) { return tinfer::Tensor::of<int64_t>({1, std::ssize(row)}, row); }

/// Runs `tokens`, which follow `seen` others, and returns the likeliest next one.
int64_t next_token(tinfer::Session& session, const Tokens& tokens, int64_t seen) {
  Tokens positions(tokens.size());
  std::iota(positions.begin(), positions.end(), seen);
  const std::map<std::string, tinfer::Value> offered{{"input_ids", as_batch(tokens)},
                                                     {"position_ids", as_batch(positions)},
                                                     {"attention_mask", as_batch(Tokens(seen + tokens.size(), 1))}};
  std::map<std::string, tinfer::Value> inputs;
  for (const tinfer::ValueInfo& input : session.inputs()) {
    if (offered.contains(input.name)) inputs[input.name] = offered.at(input.name);
  }
  const tinfer::Tensor logits = session.run_named(inputs)[0].tensor().cast(tinfer::DType::float32);
  const auto last = logits.values<float>().last(logits.shape()[-1]);
  return std::ranges::max_element(last) - last.begin();
}

Tokens generate(const std::string& path, Tokens tokens, int count) {
  const auto model = tinfer::Model::load(path);
  tinfer::Session session(model, {.state = tinfer::find_state(model)});
  Tokens generated;
  for (int64_t seen = 0; std::ssize(generated) < count;) {
    generated.push_back(next_token(session, tokens, seen));
    std::cout << generated.back() << ' ' << std::flush;
    seen += std::ssize(tokens);
    tokens = {generated.back()};
  }
  std::cout << '\n';
  return generated;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 1) return generate("models/echo_decoder.onnx", {3, 1, 4}, 7) == Tokens{3, 1, 4, 3, 1, 4, 3} ? 0 : 1;
  if (argc < 4) throw std::invalid_argument("usage: generate MODEL COUNT TOKEN...");
  Tokens prompt;
  for (int index = 3; index < argc; ++index) prompt.push_back(std::stoll(argv[index]));
  generate(argv[1], prompt, std::stoi(argv[2]));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
