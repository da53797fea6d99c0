#include "ops/control/if.hpp"

#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {

std::optional<int> If::branch_for(const Fact& condition) {
  const std::optional<Ints> values = condition.dtype == DType::boolean ? condition.ints() : std::nullopt;
  if (!values || values->size() != 1) return std::nullopt;
  return values->front() != 0 ? 0 : 1;
}

void If::rules(Rules& r) const {
  const Term condition = r.all_inputs()[0];
  require(r.input_count() == captures_ + 1, "takes 1 input, but has {}", r.input_count() - captures_);
  r.equal(condition.dtype, DType::boolean);
  expect_one_element(r, condition);

  const Facts captures = input_facts(r, 1);
  std::vector<Facts> possible;
  for (const int branch : {0, 1}) {
    std::optional<Facts> outputs = infer_body(r, branch, captures, r.output_count());
    if (outputs && branch_for(condition.fact()).value_or(branch) == branch) possible.push_back(*std::move(outputs));
  }
  for (int index = 0; index < r.output_count() && !possible.empty(); ++index) {
    const Fact& first = possible.front()[index];
    r.matches(r.output(index), possible.size() == 1 ? first : either(first, possible.back()[index]));
  }
}

void If::eval(Context& c) const {
  std::vector<Value> outputs;
  c.run_subgraph(c.input(0).item<bool>() ? 0 : 1, input_values(c, 1), outputs);
  for (int index = 0; index < c.output_count(); ++index) c.set_output(index, outputs[index]);
}

void register_if(Registry& registry) { registry.add<If>("If"); }

}  // namespace tinfer
