// The operators that permute axes.
#include "ops/shape/transpose.hpp"

#include "kernels/copy.hpp"
#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"
#include "ops/shape/blocks.hpp"

namespace tinfer {
namespace {

/// Fills `y` with `x`, seen as having the given shape, with its axes in the given order.
void permute_axes(const Tensor& x, const Shape& shape, const Shape& order, Tensor& y, ThreadPool& pool) {
  const Strides strides = dense_strides(shape);
  Shape permuted;
  kernels::Placement from;
  for (const int64_t axis : order) {
    permuted.push_back(shape[axis]);
    from.strides.push_back(strides[axis]);
  }
  kernels::copy(permuted, x, from, y, kernels::Placement::dense(permuted), pool);
}

/// DepthToSpace and its inverse, which trade channels for square blocks of pixels.
class BlockShuffle final : public Op {
 public:
  BlockShuffle(bool to_space, const Attributes& attributes)
      : to_space_(to_space),
        order_(attributes.choice<Order>("mode", {"DCR", "CRD"})),
        block_(attributes.get<int64_t>("blocksize")) {
    require(block_ > 0, "the attribute 'blocksize' is {}, expected a positive number", block_);
  }

  std::string_view name() const override { return to_space_ ? "DepthToSpace" : "SpaceToDepth"; }
  bool moves(int /*input*/) const override { return true; }

  void rules(Rules& r) const override {
    const Term x = r.inputs<1>()[0];
    const Term y = r.output();
    r.equal(y.dtype, x.dtype);
    r.equal(x.rank, 4);
    r.equal(y.rank, 4);
    r.equal(y.shape[0], x.shape[0]);
    const Term deep = to_space_ ? x : y;
    const Term wide = to_space_ ? y : x;
    relate_by_factor(r, deep.shape[1], wide.shape[1], Dim(block_) * block_);
    for (const int axis : {2, 3}) relate_by_factor(r, wide.shape[axis], deep.shape[axis], block_);
  }

  void eval(Context& c) const override {
    const Shape& in = c.input(0).shape();
    const Shape& out = c.output().shape();
    const bool channel_major = order_ == Order::column_row_depth;
    const int64_t b = block_;
    if (to_space_) {
      const Shape blocks =
          channel_major ? Shape{in[0], out[1], b, b, in[2], in[3]} : Shape{in[0], b, b, out[1], in[2], in[3]};
      permute_axes(c.input(0), blocks, channel_major ? Shape{0, 1, 4, 2, 5, 3} : Shape{0, 3, 4, 1, 5, 2}, c.output(),
                   c.pool());
    } else {
      const Shape blocks{in[0], in[1], out[2], b, out[3], b};
      permute_axes(c.input(0), blocks, channel_major ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 3, 5, 1, 2, 4}, c.output(),
                   c.pool());
    }
  }

 private:
  enum class Order : uint8_t { depth_column_row, column_row_depth };

  static void relate_by_factor(Rules& r, const DimTerm& large, const DimTerm& small, const Dim& factor) {
    check_whole_blocks(large, factor);
    const Dim part = small.known() ? Dim(small) : floor_div(large, factor);
    r.equal(small, part);
    r.equal(large, part * factor);
  }

  bool to_space_;
  Order order_;
  int64_t block_;
};

/// Inputs: data and the permutation. The optimizer makes it a Transpose once analysis has found that.
class TransposeBy final : public Op {
 public:
  std::string_view name() const override { return "TransposeBy"; }
  bool moves(int input) const override { return input == 0; }

  void rules(Rules& r) const override {
    const auto [x, perm] = r.inputs<2>();
    const Term y = r.output();
    r.equal(y.dtype, x.dtype);
    r.equal(y.rank, x.rank);
    expect_integer_list(r, perm);
    r.given(x.rank, perm.ints(), [&](int rank, const Ints& axes) {
      require(std::ssize(axes) == rank && to_axis_set(axes, rank).count() == axes.size(),
              "{} is no permutation of {} axes", axes, rank);
      for (int axis = 0; axis < rank; ++axis) r.equal(y.shape[axis], x.shape[axes[axis]]);
    });
  }

  void eval(Context& c) const override { Transpose(c.input(1).to_vector<int64_t>()).eval(c); }
};

}  // namespace

Transpose::Transpose(std::optional<Ints> perm) : perm_(std::move(perm)) {
  if (!perm_) return;
  const int64_t rank = std::ssize(*perm_);
  if (rank > kMaxRank) fail(ErrorCode::limit, "a permutation of {} axes is over the limit of {}", rank, kMaxRank);
  to_axis_set(*perm_, static_cast<int>(rank));
  for (int64_t& axis : *perm_) axis = normalize_axis(axis, rank);
}

Ints Transpose::perm(int rank) const {
  if (perm_) return *perm_;
  const Ints axes = leading_axes(rank);
  return {axes.rbegin(), axes.rend()};
}

void Transpose::rules(Rules& r) const {
  const Term x = r.inputs<1>()[0];
  const Term y = r.output();
  r.equal(y.dtype, x.dtype);
  if (perm_) r.equal(x.rank, static_cast<int>(perm_->size()));
  r.equal(y.rank, x.rank);
  r.given(x.rank, [&](int rank) {
    for (int axis = 0; axis < rank; ++axis) r.equal(y.shape[axis], x.shape[source_axis(axis, rank)]);
  });
}

void Transpose::eval(Context& c) const {
  const Tensor& x = c.input(0);
  Shape order;
  for (int axis = 0; axis < x.rank(); ++axis) order.push_back(source_axis(axis, x.rank()));
  permute_axes(x, x.shape(), order, c.output(), c.pool());
}

void register_transpose(Registry& registry) {
  registry.add<Transpose>("Transpose");
  registry.add<TransposeBy>("TransposeBy");
  registry.add<BlockShuffle>("DepthToSpace", true);
  registry.add<BlockShuffle>("SpaceToDepth", false);
}

}  // namespace tinfer
