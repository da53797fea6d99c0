// TensorFlow's trade of positions for samples, by which it dilates a convolution or a pool.
#include "graph/evaluate.hpp"
#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"
#include "ops/shape/blocks.hpp"
#include "ops/shape/pad.hpp"
#include "ops/shape/transpose.hpp"

namespace tinfer {
namespace {

/// Inputs: data, the block's size along each of the M axes after the batch, and the [M,2] margins of those axes:
/// the pads that SpaceToBatchND adds first, or the crops that BatchToSpaceND removes last.
class BatchBlocks final : public Op {
 public:
  explicit BatchBlocks(bool to_batch) : to_batch_(to_batch) {}

  std::string_view name() const override { return to_batch_ ? "SpaceToBatchND" : "BatchToSpaceND"; }

  void rules(Rules& r) const override {
    const auto [x, block, margins] = r.inputs<3>();
    const Term y = r.output();
    r.equal(y.dtype, x.dtype);
    r.equal(y.rank, x.rank);
    expect_integer_list(r, block);
    r.one_of(margins.dtype, kIndices);
    r.equal(margins.shape, {block.shape[0], 2});
    r.given(x.shape, block.ints(), margins.elements(), [&](Dims shape, const Ints& sizes, const Dims& widths) {
      require(sizes.size() < shape.size(), "the block {} has too many axes for the shape {}", sizes, shape);
      const auto divided = [&](const Dim& whole, int64_t size) {
        check_whole_blocks(whole, size);
        r.equal(whole % size, 0);
        return floor_div(whole, size);
      };
      for (size_t i = 0; i < sizes.size(); ++i) {
        require(sizes[i] > 0, "the block is {}, expected positive sizes", sizes);
        for (const size_t side : {2 * i, 2 * i + 1}) r.at_most(0, widths[side]);
        const Dim margin = widths[2 * i] + widths[2 * i + 1];
        shape[0] = to_batch_ ? shape[0] * sizes[i] : divided(shape[0], sizes[i]);
        shape[i + 1] = to_batch_ ? divided(shape[i + 1] + margin, sizes[i]) : shape[i + 1] * sizes[i] - margin;
        r.at_most(0, shape[i + 1]);
      }
      r.equal(y.shape, shape);
    });
  }

  /// One axis at a time, so that the rank stays small.
  void eval(Context& c) const override {
    const Ints block = c.input(1).to_vector<int64_t>();
    const int count = static_cast<int>(block.size());
    Tensor x = to_batch_ ? with_margins(c, c.input(0)) : c.input(0);
    for (int step = 0; step < count; ++step) {
      const int axis = to_batch_ ? count - step : step + 1;
      const int64_t size = block[axis - 1];
      Shape shape = x.shape();
      const int64_t outer = shape.product(0, axis);
      const int64_t inner = shape.product(axis + 1, shape.rank());
      const Shape parts =
          to_batch_ ? Shape{outer * shape[axis] / size, size, inner} : Shape{size, outer / size * shape[axis], inner};
      shape[0] = to_batch_ ? shape[0] * size : shape[0] / size;
      shape[axis] = to_batch_ ? shape[axis] / size : shape[axis] * size;
      x = evaluate(Transpose(Ints{1, 0, 2}), {x.reshaped(parts)}, c.pool()).reshaped(shape);
    }
    c.set_output(0, to_batch_ ? x : with_margins(c, x));
  }

 private:
  Tensor with_margins(const Context& c, const Tensor& x) const {
    Ints pads(2 * static_cast<size_t>(x.rank()), 0);
    for (int64_t i = 0; i < c.input(2).size(); ++i) {
      pads[i % 2 * x.rank() + i / 2 + 1] = (to_batch_ ? 1 : -1) * integer_at(c.input(2), i);
    }
    return evaluate(Pad(Pad::Mode::constant), {x, Tensor::of(pads)}, c.pool());
  }

  bool to_batch_;
};

}  // namespace

void register_batch_blocks(Registry& registry) {
  registry.add<BatchBlocks>("SpaceToBatchND", true);
  registry.add<BatchBlocks>("BatchToSpaceND", false);
}

}  // namespace tinfer
