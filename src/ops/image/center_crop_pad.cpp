#include <algorithm>

#include "kernels/copy.hpp"
#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

/// Crops or pads with zeros to the given sizes. An odd element goes, or is added, at the end.
class CenterCropPad final : public Op {
 public:
  explicit CenterCropPad(const Attributes& attributes) : axes_(attributes.find<Ints>("axes")) {}

  std::string_view name() const override { return "CenterCropPad"; }
  bool moves(int input) const override { return input == 0; }

  void rules(Rules& r) const override {
    const auto [x, sizes] = r.inputs<2>();
    const Term y = r.output();
    r.equal(y.dtype, x.dtype);
    r.equal(y.rank, x.rank);
    expect_integer_list(r, sizes);
    r.given(x.shape, sizes.elements(), [&](Dims shape, const Dims& wanted) {
      const int rank = static_cast<int>(shape.size());
      const Ints axes = axes_.value_or(leading_axes(rank));
      require(to_axis_set(axes, rank).count() == wanted.size(), "expected {} sizes, got {}", axes.size(),
              wanted.size());
      for (size_t index = 0; index < axes.size(); ++index) {
        r.at_most(0, wanted[index]);
        shape[normalize_axis(axes[index], rank)] = wanted[index];
      }
      r.equal(y.shape, shape);
    });
  }

  void eval(Context& c) const override {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    Shape common;
    auto from = kernels::Placement::dense(x.shape());
    auto to = kernels::Placement::dense(y.shape());
    for (int axis = 0; axis < x.rank(); ++axis) {
      common.push_back(std::min(x.shape()[axis], y.shape()[axis]));
      from = from.moved(axis, (x.shape()[axis] - common[axis]) / 2);
      to = to.moved(axis, (y.shape()[axis] - common[axis]) / 2);
    }
    if (common != y.shape()) {
      kernels::copy(kernels::zero_of(y.dtype()), kernels::Placement::repeated(y.shape()), y, c.pool());
    }
    kernels::copy(common, x, from, y, to, c.pool());
  }

 private:
  std::optional<Ints> axes_;
};

}  // namespace

void register_center_crop_pad(Registry& registry) { registry.add<CenterCropPad>("CenterCropPad"); }

}  // namespace tinfer
