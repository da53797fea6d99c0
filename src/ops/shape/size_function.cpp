#include "ops/shape/size_function.hpp"

#include "core/error.hpp"

namespace tinfer {

void SizeFunction::rules(Rules& r) const {
  Lists inputs;
  for (const Term& input : r.all_inputs()) {
    r.one_of(input.dtype, kIndices);
    r.given(input.elements(), [&](const Dims& elements) { inputs.push_back(elements); });
  }
  const Lists results = std::ssize(inputs) == r.input_count() ? function_(inputs) : Lists();
  if (results.empty()) r.defer();
  for (int index = 0; index < r.output_count(); ++index) {
    const Term y = r.output(index);
    r.matches(y, Fact::tensor(DType::int64, {results.empty() ? Dim() : std::ssize(results[index])}));
    if (!results.empty()) r.set_elements(y, results[index]);
  }
}

void SizeFunction::eval(Context& c) const {
  Lists inputs;
  for (int index = 0; index < c.input_count(); ++index) {
    const Ints values = c.input(index).to_vector<int64_t>();
    inputs.emplace_back(values.begin(), values.end());
  }
  const Lists results = function_(inputs);
  for (int index = 0; index < c.output_count(); ++index) {
    const std::optional<Ints> values = results.empty() ? std::nullopt : constants_of(results[index]);
    if (!values) fail("the {} are out of range", details_);
    c.allocate(index, {std::ssize(*values)}).assign(Tensor::of(*values));
  }
}

}  // namespace tinfer
