#include "loaders/tflite/loop.hpp"

#include <algorithm>

#include "graph/evaluate.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer {

TfLiteLoop::TfLiteLoop(TfLiteFile& file, const tflite::Subgraph& condition, const tflite::Subgraph& body, size_t count)
    : file_(file), condition_(read(condition)), body_(read(body)) {
  for (const size_t size : {condition_.inputs.size(), body_.inputs.size(), body_.outputs.size()}) {
    require(size == count, "it has {} variables, but its condition or body has {}", count, size);
  }
  require(condition_.outputs.size() == 1, "the condition has {} outputs, expected 1", condition_.outputs.size());
}

TfLiteLoop::Function TfLiteLoop::read(const tflite::Subgraph& subgraph) const {
  Function function{&subgraph, file_.indices(subgraph.inputs()), file_.indices(subgraph.outputs())};
  for (const tflite::Operator* op : or_empty(subgraph.operators())) {
    for (const int64_t output : file_.indices(op->outputs())) function.producers[output] = op;
  }
  return function;
}

Ints TfLiteLoop::operands(const Function& function, int64_t tensor, tflite::Builtin builtin) const {
  const auto found = function.producers.find(tensor);
  const bool is_builtin = found != function.producers.end() && file_.builtin(*found->second) == builtin;
  return is_builtin ? file_.indices(found->second->inputs()) : Ints();
}

std::vector<TfLiteLoop::Counter> TfLiteLoop::counters() const {
  constexpr int kMostTerms = 8;
  std::vector<Counter> found;
  Ints terms = condition_.outputs;
  for (size_t next = 0; next < terms.size(); ++next) {
    const Ints both = operands(condition_, terms[next], tflite::Builtin::LOGICAL_AND);
    if (both.size() == 2 && terms.size() < kMostTerms) {
      terms.insert(terms.end(), both.begin(), both.end());
    } else if (const auto counter = as_counter(terms[next])) {
      found.push_back(*counter);
    } else {
      return {};
    }
  }
  return found;
}

std::optional<TfLiteLoop::Counter> TfLiteLoop::as_counter(int64_t comparison) const {
  const Ints sides = operands(condition_, comparison, tflite::Builtin::LESS);
  if (sides.size() != 2) return std::nullopt;
  const Ints& variables = condition_.inputs;
  const auto variable_of = [&](int64_t tensor) -> size_t {
    return std::ranges::find(variables, tensor) - variables.begin();
  };
  Counter counter{.variable = variable_of(sides[0]), .limit_variable = variable_of(sides[1])};
  if (counter.variable == variables.size() || !counts_up(counter.variable)) return std::nullopt;
  const size_t limit = counter.limit_variable;
  if (limit == variables.size()) counter.constant_limit = file_.constant(condition_.tensor(sides[1]));
  const bool is_invariant = limit < variables.size() && body_.outputs[limit] == body_.inputs[limit];
  return counter.constant_limit || is_invariant ? std::optional(counter) : std::nullopt;
}

bool TfLiteLoop::counts_up(size_t variable) const {
  const Ints terms = operands(body_, body_.outputs[variable], tflite::Builtin::ADD);
  if (terms.size() != 2 || terms[0] != body_.inputs[variable]) return false;
  const tflite::Operator& sum = *body_.producers.at(body_.outputs[variable]);
  if (or_empty(sum.options_as_Add()).activation() != tflite::Activation::NONE) return false;
  const tflite::Tensor& step = body_.tensor(terms[1]);
  const OpPtr constant = file_.constant(step);
  if (!constant || shape_of_tensor(step).product() != 1 || !kIndices.contains(dtype_of_tensor(step))) return false;
  return evaluate(*constant, {}).item<int64_t>() == 1;
}

bool TfLiteLoop::rejoins(size_t variable) const {
  if (operands(body_, body_.outputs[variable], tflite::Builtin::CONCATENATION).empty()) return false;
  const tflite::Tensor& before = body_.tensor(body_.inputs[variable]);
  const tflite::Tensor& after = body_.tensor(body_.outputs[variable]);
  const auto is_static = [](const tflite::Tensor& tensor) {
    const auto sizes = declaration_of_tensor(tensor).shape.value();
    return !sizes.empty() && std::ranges::all_of(sizes, [](const auto& size) { return size.value.has_value(); });
  };
  return is_static(before) && is_static(after) && shape_of_tensor(before) == shape_of_tensor(after);
}

}  // namespace tinfer
