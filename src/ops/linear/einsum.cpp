// Einsum's equation and rules. einsum_lowering.cpp computes it.
#include "ops/linear/einsum.hpp"

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "graph/evaluate.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

constexpr char kEllipsis = '.';

bool is_einsum_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

std::string parse_einsum_term(std::string term) {
  if (const size_t dots = term.find("..."); dots != std::string::npos) term.erase(dots, 3).insert(dots, 1, '\0');
  require(std::ranges::all_of(term, [](char c) { return c == '\0' || is_einsum_letter(c); }) &&
              std::ranges::count(term, '\0') <= 1,
          "a term of the equation may hold only letters and one ellipsis");
  std::ranges::replace(term, '\0', kEllipsis);
  return term;
}

/// The ellipsis, and then the letters that occur once, in order.
std::string implicit_einsum_output(std::string_view inputs) {
  std::string output(inputs.find(kEllipsis) == std::string::npos ? 0 : 1, kEllipsis);
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (std::ranges::count(inputs, letter) == 1) output += letter;
  }
  return output;
}

/// Evaluates each step as it comes.
class ImmediateSteps final : public EinsumSteps {
 public:
  explicit ImmediateSteps(ThreadPool& pool) : pool_(pool) {}

  ValueId hold(const Tensor& tensor) {
    tensors_.push_back(tensor);
    return static_cast<ValueId>(tensors_.size()) - 1;
  }
  const Tensor& tensor(ValueId value) const { return tensors_[value]; }

  ValueId add(OpPtr op, std::vector<ValueId> inputs) override {
    std::vector<Value> values(inputs.size());
    std::ranges::transform(inputs, values.begin(), [&](ValueId input) { return tensor(input); });
    return hold(evaluate(*op, std::move(values), pool_));
  }
  ValueId sizes(const Dims& dims) override { return hold(Tensor::of(constants_of(dims).value())); }
  Fact fact(ValueId value) const override { return Fact::of(tensor(value)); }

 private:
  ThreadPool& pool_;
  std::vector<Tensor> tensors_;
};

}  // namespace

Einsum::Einsum(const Attributes& attributes) : equation_(attributes.get<std::string>("equation")) {
  std::erase(equation_, ' ');
  const size_t arrow = equation_.find("->");
  const std::string inputs = equation_.substr(0, arrow);
  for (size_t start = 0; start <= inputs.size();) {
    const size_t comma = std::min(inputs.find(',', start), inputs.size());
    terms_.push_back(parse_einsum_term(inputs.substr(start, comma - start)));
    start = comma + 1;
  }
  terms_.push_back(arrow == std::string::npos ? implicit_einsum_output(inputs)
                                              : parse_einsum_term(equation_.substr(arrow + 2)));
  for (const char label : terms_.back()) {
    require(label == kEllipsis ||
                (inputs.find(label) != std::string::npos && std::ranges::count(terms_.back(), label) == 1),
            "the output of '{}' has a letter twice, or one that no input has", equation_);
  }
}

std::vector<Einsum::Labels> Einsum::label_axes(const std::vector<int>& ranks) const {
  std::vector<Labels> labels = terms_;
  int widest = 0;
  for (size_t index = 0; index < labels.size(); ++index) {
    Labels& term = labels[index];
    const size_t dots = term.find(kEllipsis);
    const bool has_dots = dots != Labels::npos;
    const int width = index < ranks.size() ? ranks[index] - static_cast<int>(term.size() - has_dots) : widest;
    require(index == ranks.size() || (has_dots ? width >= 0 : width == 0), "the rank of input {} does not fit '{}'",
            index, equation_);
    if (!has_dots) continue;
    // Its axes are numbered from the end, where broadcasting aligns them.
    term.erase(dots, 1);
    for (int axis = 1; axis <= width; ++axis) term.insert(dots, 1, static_cast<char>(axis));
    widest = std::max(widest, width);
  }
  return labels;
}

void Einsum::rules(Rules& r) const {
  const std::vector<Term> inputs = r.all_inputs();
  const Term y = r.output();
  require(inputs.size() + 1 == terms_.size(), "'{}' takes {} inputs, not {}", equation_, terms_.size() - 1,
          inputs.size());
  r.one_of(y.dtype, kNumbers);
  std::vector<int> ranks;
  for (size_t index = 0; index < terms_.size(); ++index) {
    const Term term = index < inputs.size() ? inputs[index] : y;
    r.equal(term.dtype, y.dtype);
    if (terms_[index].find(kEllipsis) == std::string::npos) r.equal(term.rank, static_cast<int>(terms_[index].size()));
    if (index < inputs.size()) r.given(term.rank, [&](int rank) { ranks.push_back(rank); });
  }
  if (ranks.size() < inputs.size()) return;

  const std::vector<Labels> labels = label_axes(ranks);
  std::map<char, Dim> sizes;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const ShapeTerm shape = inputs[index].shape;
    for (int axis = 0; axis < ranks[index]; ++axis) {
      const char label = labels[index][axis];
      r.equal(shape[axis], shape[static_cast<int>(labels[index].find(label))]);
      const auto [entry, is_new] = sizes.try_emplace(label, shape[axis]);
      if (!is_new) entry->second = r.broadcast({entry->second}, {shape[axis]})[0];
    }
  }
  Dims shape;
  for (const char label : labels.back()) shape.push_back(sizes[label]);
  r.equal(y.shape, shape);
}

void Einsum::eval(Context& c) const {
  ImmediateSteps steps(c.pool());
  std::vector<ValueId> inputs(c.input_count());
  for (int index = 0; index < c.input_count(); ++index) inputs[index] = steps.hold(c.input(index));
  c.output().assign(steps.tensor(lower(steps, inputs)));
}

void register_einsum(Registry& registry) { registry.add<Einsum>("Einsum"); }

}  // namespace tinfer
