// A sequence's fact is what holds of every item, so these rules only go forwards: one item says nothing of the rest.

#include <numeric>

#include "graph/evaluate.hpp"
#include "kernels/copy.hpp"
#include "ops/control/body.hpp"
#include "ops/control/sequence_rules.hpp"
#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"
#include "ops/shape/concat.hpp"

namespace tinfer {
namespace {

Fact item_of(const Fact& sequence) { return {.dtype = sequence.dtype, .shape = sequence.shape}; }

/// The position that an input gives, counted from the front; `last` if the input is absent.
int64_t read_position(const Context& c, int input, int64_t last) {
  const int64_t count = std::ssize(c.value(0).items());
  const int64_t position = c.has_input(input) ? integer_at(c.input(input), 0) : last;
  require(position >= -count && position <= last, "position {} is out of range for a sequence of {}", position, count);
  return position < 0 ? position + count : position;
}

class SequenceEmpty final : public Op {
 public:
  explicit SequenceEmpty(const Attributes& attributes) : dtype_(attributes.get<DType>("dtype", DType::float32)) {}

  std::string_view name() const override { return "SequenceEmpty"; }
  void rules(Rules& r) const override {
    require(r.input_count() == 0, "takes no inputs, but has {}", r.input_count());
    r.matches(r.output(), sequence_of({.dtype = dtype_}, 0));
  }
  void eval(Context& c) const override { c.set_output(0, Value::sequence({})); }

 private:
  DType dtype_;
};

class SequenceConstruct final : public Op {
 public:
  std::string_view name() const override { return "SequenceConstruct"; }
  void rules(Rules& r) const override {
    const std::vector<Term> items = r.all_inputs();
    for (const Term& item : items) r.equal(item.dtype, items[0].dtype);
    Fact common = items[0].fact();
    for (const Term& item : items) common = either(common, item.fact());
    r.matches(r.output(), sequence_of(common, r.input_count()));
  }
  void eval(Context& c) const override {
    std::vector<Value> items;
    items.reserve(c.input_count());
    for (int index = 0; index < c.input_count(); ++index) items.emplace_back(c.input(index));
    c.set_output(0, Value::sequence(std::move(items)));
  }
};

class SequenceInsert final : public Op {
 public:
  std::string_view name() const override { return "SequenceInsert"; }
  void rules(Rules& r) const override {
    const auto [sequence, item, position] = r.inputs<3>(2);
    r.equal(item.dtype, sequence.dtype);
    expect_one_integer(r, position);
    r.matches(r.output(), sequence_with(sequence.fact(), item.fact(), sequence.fact().length + 1));
  }
  void eval(Context& c) const override {
    const std::span<const Value> old = c.value(0).items();
    const int64_t position = read_position(c, 2, std::ssize(old));
    if (position == std::ssize(old)) return c.set_output(0, c.value(0).appended(c.input(1)));
    std::vector<Value> items(old.begin(), old.end());
    items.insert(items.begin() + position, c.input(1));
    c.set_output(0, Value::sequence(std::move(items)));
  }
};

class SequenceErase final : public Op {
 public:
  std::string_view name() const override { return "SequenceErase"; }
  void rules(Rules& r) const override {
    const auto [sequence, position] = r.inputs<2>(1);
    expect_one_integer(r, position);
    r.matches(r.output(), sequence_of(sequence.fact(), max(sequence.fact().length - 1, 0)));
  }
  void eval(Context& c) const override {
    const std::span<const Value> old = c.value(0).items();
    const int64_t position = read_position(c, 1, std::ssize(old) - 1);
    std::vector<Value> items(old.begin(), old.end());
    items.erase(items.begin() + position);
    c.set_output(0, Value::sequence(std::move(items)));
  }
};

class SequenceAt final : public Op {
 public:
  std::string_view name() const override { return "SequenceAt"; }
  void rules(Rules& r) const override {
    const auto [sequence, position] = r.inputs<2>();
    expect_one_integer(r, position);
    r.matches(r.output(), item_of(sequence.fact()));
  }
  void eval(Context& c) const override {
    const std::span<const Value> items = c.value(0).items();
    c.set_output(0, items[read_position(c, 1, std::ssize(items) - 1)]);
  }
};

class SequenceLength final : public Op {
 public:
  std::string_view name() const override { return "SequenceLength"; }
  void rules(Rules& r) const override {
    r.matches(r.output(), Fact::tensor(DType::int64, {}));
    r.set_elements(r.output(), {r.inputs<1>()[0].fact().length});
  }
  void eval(Context& c) const override { *c.output().data<int64_t>() = std::ssize(c.value(0).items()); }
};

/// Inputs: data and, optionally, one size for all parts or a list of their sizes.
class SplitToSequence final : public Op {
 public:
  explicit SplitToSequence(const Attributes& attributes)
      : axis_(attributes.get<int64_t>("axis", 0)), keep_axis_(attributes.get<bool>("keepdims", true)) {}

  std::string_view name() const override { return "SplitToSequence"; }

  void rules(Rules& r) const override {
    const auto [x, split] = r.inputs<2>(1);
    r.one_of(split.dtype, kIndices);
    require(split.fact().rank() <= 1, "'split' has rank {}, expected 0 or 1", split.fact().rank());
    const auto [count, size] = parts_of(x.shape[axis_], split);
    const Fact slice = slice_fact(x.fact(), axis_);
    r.matches(r.output(), sequence_of(split || keep_axis_ ? stack_fact(slice, axis_, size) : slice, count));
  }

  void eval(Context& c) const override {
    const Tensor& x = c.input(0);
    const int axis = normalize_axis(axis_, x.rank());
    Shape shape = x.shape();
    Shape without_axis = shape.slice(0, axis);
    for (const int64_t size : shape.slice(axis + 1, x.rank())) without_axis.push_back(size);
    // Contiguous parts share one copy of the input.
    const bool shares = x.size() > 0 && shape.product(0, axis) == 1;
    const auto shared = shares ? std::make_shared<const Tensor>(x.retained()) : nullptr;
    auto from = kernels::Placement::dense(shape);
    const Ints sizes = part_sizes(c, shape[axis]);
    std::vector<Value> items;
    items.reserve(sizes.size());
    for (const int64_t size : sizes) {
      shape[axis] = size;
      Tensor part = shares ? Tensor::view(x.dtype(), shape, shared->raw() + from.offset * size_of(x.dtype()), shared)
                           : Tensor(x.dtype(), shape);
      if (!shares) kernels::copy(x, from, part, c.pool());
      from.offset += size * from.strides[axis];
      items.emplace_back(c.has_input(1) || keep_axis_ ? part : part.reshaped(without_axis));
    }
    c.set_output(0, Value::sequence(std::move(items)));
  }

 private:
  /// The number of parts, and their size if they all have the same.
  static std::pair<Dim, Dim> parts_of(const Dim& whole, Term split) {
    if (!split) return {whole, 1};
    const Dims sizes = split.fact().elements.value_or(Dims());
    if (split.fact().rank() == 1) {
      const bool even = !sizes.empty() && std::ranges::count(sizes, sizes[0]) == std::ssize(sizes);
      return {split.shape[0], even ? sizes[0] : Dim()};
    }
    if (sizes.size() != 1 || decide_at_most(1, sizes[0]) != true) return {};
    return {ceil_div(whole, sizes[0]), (whole % sizes[0]).is(0) ? sizes[0] : Dim()};
  }

  static Ints part_sizes(const Context& c, int64_t whole) {
    if (c.has_input(1) && c.input(1).rank() == 1) {
      Ints sizes = c.input(1).to_vector<int64_t>();
      const bool in_range = std::ranges::all_of(sizes, [&](int64_t size) { return size >= 0 && size <= whole; });
      require(in_range && std::accumulate(sizes.begin(), sizes.end(), Dim(0)).is(whole),
              "the sizes {} do not split an axis of {}", sizes, whole);
      return sizes;
    }
    const int64_t size = c.has_input(1) ? integer_at(c.input(1), 0) : 1;
    require(size > 0, "'split' is {}, expected a positive size", size);
    Ints sizes(whole / size, size);
    if (whole % size != 0) sizes.push_back(whole % size);
    return sizes;
  }

  int64_t axis_;
  bool keep_axis_;
};

class ConcatFromSequence final : public Op {
 public:
  explicit ConcatFromSequence(const Attributes& attributes)
      : axis_(attributes.get<int64_t>("axis")), new_axis_(attributes.get<bool>("new_axis", false)) {}

  std::string_view name() const override { return "ConcatFromSequence"; }

  void rules(Rules& r) const override {
    const Fact& sequence = r.inputs<1>()[0].fact();
    const Fact item = item_of(sequence);
    r.matches(r.output(), new_axis_ ? stack_fact(item, axis_, sequence.length)
                                    : stack_fact(slice_fact(item, axis_), axis_, item.dim(axis_) * sequence.length));
  }

  void eval(Context& c) const override {
    const std::span<const Value> items = c.value(0).items();
    require(!items.empty(), "the sequence is empty");
    if (append_alike(c, items)) return;
    std::vector<Value> parts;
    parts.reserve(items.size());
    for (const Value& item : items) parts.emplace_back(new_axis_ ? with_new_axis(item.tensor()) : item.tensor());
    c.set_output(0, evaluate(Concat(axis_), std::move(parts), c.pool()));
  }

 private:
  /// The usual case, of many items of one shape that lie end to end, needs no rules for each.
  bool append_alike(Context& c, std::span<const Value> items) const {
    const Tensor& first = items[0].tensor();
    Shape shape = (new_axis_ ? with_new_axis(first) : first).shape();
    const int axis = normalize_axis(axis_, shape.rank());
    const auto alike = [&](const Value& item) {
      return item.tensor().dtype() == first.dtype() && item.tensor().shape() == first.shape();
    };
    if (first.size() == 0 || shape.product(0, axis) != 1 || !std::ranges::all_of(items, alike)) return false;
    shape[axis] *= std::ssize(items);
    Tensor part = Tensor::view(first.dtype(), first.shape(), c.allocate(0, shape).raw());
    for (const Value& item : items) {
      part.assign(item.tensor());
      part = Tensor::view(first.dtype(), first.shape(), part.raw() + part.bytes());
    }
    return true;
  }

  Tensor with_new_axis(const Tensor& item) const {
    Shape shape = item.shape();
    shape.push_back(1);
    std::rotate(shape.begin() + normalize_axis(axis_, shape.rank()), shape.end() - 1, shape.end());
    return item.reshaped(shape);
  }

  int64_t axis_;
  bool new_axis_;
};

/// Inputs: a sequence, more sequences or tensors, the captures. Its body gets one item of each sequence.
class SequenceMap final : public SubgraphOp {
 public:
  using SubgraphOp::SubgraphOp;

  std::string_view name() const override { return "SequenceMap"; }

  void rules(Rules& r) const override {
    require(r.input_count() > captures_, "input 0 is missing");
    Facts inputs = input_facts(r, 0);
    for (Fact& input : std::span(inputs).first(r.input_count() - captures_)) {
      if (input.kind == Value::Kind::sequence) input = item_of(input);
    }
    const Facts outputs = infer_body(r, 0, inputs, r.output_count()).value_or(Facts(r.output_count()));
    for (int index = 0; index < r.output_count(); ++index) {
      r.matches(r.output(index), sequence_of(outputs[index], r.input(0).fact().length));
    }
  }

  void eval(Context& c) const override {
    const size_t length = c.value(0).items().size();
    std::vector<int> sequences;
    for (int index = 0; index < c.input_count() - captures_; ++index) {
      if (c.value(index).kind() != Value::Kind::sequence) continue;
      const size_t other = c.value(index).items().size();
      require(other == length, "the sequences have the lengths {} and {}", length, other);
      sequences.push_back(index);
    }
    std::vector<Value> inputs = input_values(c, 0);
    std::vector<Value> outputs;
    std::vector<Value> results(c.output_count(), Value::sequence({}));
    for (size_t item = 0; item < length; ++item) {
      for (const int index : sequences) inputs[index] = c.value(index).items()[item];
      c.run_subgraph(0, inputs, outputs);
      for (size_t index = 0; index < results.size(); ++index)
        results[index] = results[index].appended(outputs[index].tensor());
    }
    for (int index = 0; index < c.output_count(); ++index) c.set_output(index, results[index]);
  }
};

}  // namespace

void register_sequence(Registry& registry) {
  registry.add<SequenceEmpty>("SequenceEmpty");
  registry.add<SequenceConstruct>("SequenceConstruct");
  registry.add<SequenceInsert>("SequenceInsert");
  registry.add<SequenceErase>("SequenceErase");
  registry.add<SequenceAt>("SequenceAt");
  registry.add<SequenceLength>("SequenceLength");
  registry.add<SplitToSequence>("SplitToSequence");
  registry.add<ConcatFromSequence>("ConcatFromSequence");
  registry.add<SequenceMap>("SequenceMap");
}

}  // namespace tinfer
