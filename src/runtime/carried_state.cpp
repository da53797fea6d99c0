#include "runtime/carried_state.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace tinfer {
namespace {

/// That of the positions in the usual cache of keys or values: [batch, head, position, feature].
constexpr int kPositionAxis = 2;
constexpr int kCacheRank = 4;

std::vector<size_t> unlinked(size_t count, std::span<const CarriedState::Link> links,
                             size_t CarriedState::Link::* side) {
  std::vector<size_t> positions;
  for (size_t position = 0; position < count; ++position) {
    if (std::ranges::find(links, position, side) == links.end()) positions.push_back(position);
  }
  return positions;
}

/// The value of `size`, if it follows from the shapes of those inputs that are there.
std::optional<int64_t> size_given(const Program& program, std::span<const Value> inputs, const Dim& size) {
  std::vector<int64_t> symbols(program.symbol_count, -1);
  for (const auto& [symbol, input, axis] : program.symbol_sources) {
    const Value& value = inputs[input];
    if (value.is_tensor() && axis < value.tensor().rank()) symbols[symbol.id] = value.tensor().shape()[axis];
  }
  bool known = size.known();
  size.for_each_symbol([&](const Symbol& symbol) { known = known && symbols[symbol.id] >= 0; });
  return known ? std::optional(size.evaluate(symbols)) : std::nullopt;
}

/// Whether a run with one of everything makes a size larger.
bool grows(const Program& program, const Dim& before, const Dim& after) {
  const std::vector<int64_t> ones(program.symbol_count, 1);
  return !before.is_constant() && before.known() && after.known() && after.evaluate(ones) > before.evaluate(ones);
}

int64_t batch_of(std::span<const Value> inputs) {
  const auto has_axes = [](const Value& value) { return value.is_tensor() && value.tensor().rank() > 1; };
  const auto input = std::ranges::find_if(inputs, has_axes);
  return input == inputs.end() ? 1 : input->tensor().shape()[0];
}

}  // namespace

CarriedState::CarriedState(std::shared_ptr<const Program> program, std::vector<Link> links)
    : program_(std::move(program)),
      links_(std::move(links)),
      open_inputs_(unlinked(program_->inputs.size(), links_, &Link::input)),
      open_outputs_(unlinked(program_->outputs.size(), links_, &Link::output)),
      values_(links_.size()) {}

void CarriedState::run(Executor& executor, std::span<const Value> inputs, std::span<Value> outputs,
                       RunRequest request) {
  program_->expect_inputs(open_inputs_, inputs.size());
  if (request.buffers) {
    require(outputs.size() == open_outputs_.size(), "expected {} output buffers, got {}", open_outputs_.size(),
            outputs.size());
  }
  try {
    gather_inputs(inputs);
    if (request.buffers) {
      buffers_.resize(program_->outputs.size());
      for (size_t index = 0; index < outputs.size(); ++index) buffers_[open_outputs_[index]] = outputs[index];
      request.buffers = buffers_;
    }
    if (!links_.empty()) request.caches = &caches_;
    executor.run(inputs_, results_, request);
    take_next_values();
    hand_over(outputs);
  } catch (...) {
    finish_run();
    throw;
  }
  values_.swap(next_values_);
  finish_run();
}

void CarriedState::gather_inputs(std::span<const Value> given) {
  inputs_.resize(program_->inputs.size());
  for (size_t index = 0; index < given.size(); ++index) inputs_[open_inputs_[index]] = given[index];
  for (size_t index = 0; index < links_.size(); ++index) inputs_[links_[index].input] = values_[index];
  for (const Link& link : links_) {
    if (inputs_[link.input].is_none()) inputs_[link.input] = first_value(link, batch_of(given));
  }
}

Value CarriedState::first_value(const Link& link, int64_t batch) const {
  const ValueId id = program_->inputs[link.input];
  const Fact& fact = program_->registers[id].fact;
  if (fact.optional) return {};
  if (fact.kind == Value::Kind::sequence) return Value::sequence({});
  if (!fact.is_tensor() || !fact.shape || fact.dtype == DType::undefined) {
    fail(ErrorCode::usage, "the state '{}' is {}, which does not say what it starts as: set it before the first run",
         program_->names[id], fact);
  }
  const Fact& next = program_->registers[program_->outputs[link.output]].fact;
  Shape shape;
  for (int axis = 0; axis < fact.rank(); ++axis) {
    const Dim size = fact.dim(axis);
    const int64_t guess = fact.rank() == kCacheRank && axis == kPositionAxis ? 0 : batch;
    const bool starts_empty = next.rank() == fact.rank() && grows(*program_, size, next.dim(axis));
    shape.push_back(starts_empty ? 0 : size_given(*program_, inputs_, size).value_or(guess));
  }
  return Tensor::zeros(fact.dtype, shape);
}

void CarriedState::take_next_values() {
  for (const Link& link : links_) {
    const Value& result = results_[link.output];
    if (!result.is_tensor()) {
      next_values_.push_back(result);
      continue;
    }
    const Value& last = inputs_[link.input];
    const Tensor& tensor = result.tensor();
    const bool is_own = caches_.holds(tensor) || (last.is_tensor() && last.tensor().raw() == tensor.raw());
    if (link.keep_if_empty && tensor.size() == 0) {
      next_values_.push_back(last);
    } else {
      // It may be one of the caller's inputs, which the caller is free to write to.
      next_values_.push_back(is_own || tensor.is_sole_owner() ? result : unshared(result));
    }
  }
}

// An output may be an input, a weight or another output; the caller must be free to write to it.
void CarriedState::hand_over(std::span<Value> outputs) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    Value& result = results_[open_outputs_[index]];
    if (result.is_tensor() && !result.tensor().is_sole_owner()) result = unshared(result);
    if (!result.is_none()) outputs[index] = std::move(result);
  }
}

void CarriedState::finish_run() {
  for (std::vector<Value>* values : {&inputs_, &buffers_, &results_, &next_values_}) values->clear();
  caches_.keep_only(values_);
}

Value CarriedState::unshared(const Value& value) const {
  if (!value.is_tensor()) return value;
  return caches_.holds(value) ? caches_.dense(value.tensor()) : value.tensor().copy();
}

size_t CarriedState::link_of(std::string_view input) const {
  std::vector<std::string_view> names;
  names.reserve(links_.size());
  for (const Link& link : links_) names.push_back(program_->names[program_->inputs[link.input]]);
  const auto name = std::ranges::find(names, input);
  if (name == names.end()) {
    fail(ErrorCode::usage, "there is no state named '{}'; the session keeps {}", input,
         names.empty() ? "none" : join(names, ", "));
  }
  return name - names.begin();
}

Value CarriedState::get(std::string_view input) const { return unshared(values_[link_of(input)]); }

void CarriedState::set(std::string_view input, const Value& value) {
  const size_t index = link_of(input);
  const Fact& fact = program_->registers[program_->inputs[links_[index].input]].fact;
  require(value.is_none() || has_type(fact, value), "state '{}': expected {}, got {}", input, fact, value);
  values_[index] = unshared(value);
  caches_.keep_only(values_);
}

void CarriedState::reset() {
  std::ranges::fill(values_, Value());
  caches_.keep_only(values_);
}

}  // namespace tinfer
