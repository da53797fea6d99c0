// An Einsum as other operators. Each operand first loses its repeated labels and those that nothing else needs. Then
// operands are multiplied in pairs, the cheapest pair first, until one is left.
#include <algorithm>
#include <map>

#include "kernels/copy.hpp"
#include "ops/linear/einsum.hpp"

namespace tinfer {
namespace {

using Labels = Einsum::Labels;

/// Those of `labels` that are, or that are not, among `others`.
Labels select_labels(Labels labels, const Labels& others, bool among) {
  std::erase_if(labels, [&](char label) { return (others.find(label) != Labels::npos) != among; });
  return labels;
}
Labels labels_in(const Labels& labels, const Labels& others) { return select_labels(labels, others, true); }
Labels labels_not_in(const Labels& labels, const Labels& others) { return select_labels(labels, others, false); }

/// The axis that each of `labels` has in `all`.
Ints axes_of_labels(const Labels& labels, const Labels& all) {
  Ints axes;
  for (const char label : labels) axes.push_back(static_cast<int64_t>(all.find(label)));
  return axes;
}

/// Keeps the elements whose coordinates agree on all axes that go to the same axis of the output.
class Diagonal final : public Op {
 public:
  explicit Diagonal(Ints targets) : targets_(std::move(targets)) {}

  std::string_view name() const override { return "Diagonal"; }

  void rules(Rules& r) const override {
    const Term x = r.inputs<1>()[0];
    const Term y = r.output();
    r.equal(y.dtype, x.dtype);
    r.equal(y.rank, static_cast<int>(std::ranges::max(targets_)) + 1);
    for (int axis = 0; axis < std::ssize(targets_); ++axis) r.equal(y.shape[targets_[axis]], x.shape[axis]);
  }

  void eval(Context& c) const override {
    const Strides dense = dense_strides(c.input(0).shape());
    auto from = kernels::Placement::repeated(c.output().shape());
    for (int axis = 0; axis < dense.rank(); ++axis) from.strides[targets_[axis]] += dense[axis];
    kernels::copy(c.input(0), from, c.output(), c.pool());
  }

 private:
  Ints targets_;
};

class EinsumLowering {
 public:
  struct Operand {
    ValueId value;
    Labels labels;
  };

  EinsumLowering(EinsumSteps& steps, std::vector<Operand> operands, Labels output)
      : steps_(steps), operands_(std::move(operands)), output_(std::move(output)) {}

  ValueId run() {
    for (size_t index = 0; index < operands_.size(); ++index) {
      operands_[index] = sum_out(take_diagonals(operands_[index]), needed_beyond(index, index));
    }
    while (operands_.size() > 1) {
      const auto [first, second] = cheapest_pair();
      operands_[first] = multiply(operands_[first], operands_[second], needed_beyond(first, second));
      operands_.erase(operands_.begin() + static_cast<int64_t>(second));
    }
    return transpose(operands_[0], output_);
  }

 private:
  /// The labels of the output, and of all operands but two.
  Labels needed_beyond(size_t first, size_t second) const {
    Labels labels = output_;
    for (size_t index = 0; index < operands_.size(); ++index) {
      if (index != first && index != second) labels += operands_[index].labels;
    }
    return labels;
  }

  std::pair<size_t, size_t> cheapest_pair() const {
    constexpr int64_t kTypicalSize = 64;
    std::multimap<double, std::pair<size_t, size_t>> pairs;
    for (size_t second = 1; second < operands_.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        const Operand& a = operands_[first];
        const Operand& b = operands_[second];
        double products = 1;
        for (const Dims& dims : {sizes(a, a.labels), sizes(b, labels_not_in(b.labels, a.labels))}) {
          for (const Dim& size : dims) products *= static_cast<double>(size.constant().value_or(kTypicalSize));
        }
        pairs.emplace(products, std::pair(first, second));
      }
    }
    return pairs.begin()->second;
  }

  Operand take_diagonals(const Operand& x) {
    Labels distinct;
    for (const char label : x.labels) distinct += labels_not_in({label}, distinct);
    if (distinct == x.labels) return x;
    return {steps_.add(make_op<Diagonal>(axes_of_labels(x.labels, distinct)), {x.value}), distinct};
  }

  Operand sum_out(const Operand& x, const Labels& needed) {
    const Ints axes = axes_of_labels(labels_not_in(x.labels, needed), x.labels);
    if (axes.empty()) return x;
    return {add("ReduceSum", {x.value, steps_.sizes({axes.begin(), axes.end()})}, {{"keepdims", 0}}),
            labels_in(x.labels, needed)};
  }

  Operand multiply(Operand a, Operand b, const Labels& needed) {
    // The last product should have the output's innermost label as its columns.
    const bool swaps =
        operands_.size() == 2 && !output_.empty() && labels_not_in(a.labels, b.labels).ends_with(output_.back());
    if (swaps) std::swap(a, b);
    const Labels shared = labels_in(a.labels, b.labels);
    const Labels batch = labels_in(shared, needed);
    const Labels depth = labels_not_in(shared, needed);
    const Labels rows = labels_not_in(a.labels, shared);
    const Labels columns = labels_not_in(b.labels, shared);
    if (depth.empty() || (rows.empty() && columns.empty() && !batch.empty())) {
      // With nothing to sum, or only dot products, there are no matrices to speak of.
      const Labels all = a.labels + columns;
      const Labels order = labels_in(output_, all) + labels_not_in(all, output_);
      return sum_out({add("Mul", {spread(a, order), spread(b, order)}), order}, needed);
    }
    a = broadcast_along(a, b, depth);
    b = broadcast_along(b, a, depth);
    // Whichever form leaves the innermost axis in place is the cheaper one to make.
    const bool depth_last = depth.find(b.labels.back()) != Labels::npos && !columns.empty();
    // Against a single matrix, the rows keep their axes, as they do in a dense layer.
    const Labels stack = batch.empty() && !rows.empty() ? rows.substr(0, rows.size() - 1) : batch;
    const ValueId left = as_matrices(a, stack, labels_not_in(rows, stack), depth);
    const ValueId right = depth_last ? as_matrices(b, batch, columns, depth) : as_matrices(b, batch, depth, columns);
    const ValueId matrices = add("MatMul", {left, right}, {{"transB", int64_t{depth_last}}});

    Dims shape = shape_of(matrices);
    shape.resize(batch.size());
    for (const Dims& part : {sizes(a, rows), sizes(b, columns)}) shape.insert(shape.end(), part.begin(), part.end());
    return {reshape(matrices, shape), batch + rows + columns};
  }

  /// Repeats `x` where it has one element along one of `labels`, and `other` has more.
  Operand broadcast_along(const Operand& x, const Operand& other, const Labels& labels) {
    Dims shape = shape_of(x.value);
    for (const char label : labels) {
      Dim& size = shape[x.labels.find(label)];
      size = broadcast(size, sizes(other, {label})[0]);
    }
    return shape == shape_of(x.value) ? x : Operand{add("Expand", {x.value, steps_.sizes(shape)}), x.labels};
  }

  /// With an axis for each label of `order`: of size 1 for those that it lacks.
  ValueId spread(const Operand& x, const Labels& order) {
    return reshape(transpose(x, labels_in(order, x.labels)), sizes(x, order));
  }

  ValueId as_matrices(const Operand& x, const Labels& batch, const Labels& rows, const Labels& columns) {
    Dims shape = sizes(x, batch);
    shape.insert(shape.end(), {product(sizes(x, rows)), product(sizes(x, columns))});
    return reshape(transpose(x, batch + rows + columns), shape);
  }

  ValueId transpose(const Operand& x, const Labels& order) {
    return order == x.labels ? x.value : add("Transpose", {x.value}, {{"perm", axes_of_labels(order, x.labels)}});
  }

  ValueId reshape(ValueId x, const Dims& shape) {
    return shape == shape_of(x) ? x : add("Reshape", {x, steps_.sizes(shape)}, {{"allowzero", 1}});
  }

  Dims shape_of(ValueId x) const { return steps_.fact(x).shape.value(); }

  Dims sizes(const Operand& x, const Labels& labels) const {
    const Dims shape = shape_of(x.value);
    Dims sizes;
    for (const int64_t axis : axes_of_labels(labels, x.labels)) sizes.push_back(axis < 0 ? 1 : shape[axis]);
    return sizes;
  }

  ValueId add(std::string_view op, std::vector<ValueId> inputs, const Attributes& attributes = {}) {
    return steps_.add(Registry::builtin().create(op, attributes), std::move(inputs));
  }

  EinsumSteps& steps_;
  std::vector<Operand> operands_;
  Labels output_;
};

}  // namespace

ValueId Einsum::lower(EinsumSteps& steps, const std::vector<ValueId>& inputs) const {
  std::vector<int> ranks(inputs.size());
  std::ranges::transform(inputs, ranks.begin(), [&](ValueId input) { return steps.fact(input).rank(); });
  const std::vector<Labels> labels = label_axes(ranks);

  // Narrow types are widened: MatMul lacks some, and the others would be rounded after each step.
  const DType dtype = steps.fact(inputs[0]).dtype;
  const DType wide = size_of(dtype) >= 4 ? dtype : kFloats.contains(dtype) ? DType::float32 : DType::int32;
  const auto cast = [&](ValueId x, DType to) {
    return wide == dtype ? x : steps.add(Registry::builtin().create("Cast", {{"to", static_cast<int64_t>(to)}}), {x});
  };
  std::vector<EinsumLowering::Operand> operands(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) operands[index] = {cast(inputs[index], wide), labels[index]};
  return cast(EinsumLowering(steps, std::move(operands), labels.back()).run(), dtype);
}

}  // namespace tinfer
