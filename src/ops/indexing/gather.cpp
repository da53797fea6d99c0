#include "ops/indexing/gather.hpp"

#include "kernels/copy.hpp"
#include "ops/families.hpp"
#include "ops/indexing/addressing.hpp"

namespace tinfer {
namespace {

/// In one pass, since a table of offsets would be larger than the result.
void gather_elements(const Tensor& data, const Tensor& indices, int axis, Tensor& y, ThreadPool& pool) {
  const PickedElements picked(data.shape(), indices.shape(), axis);
  pool.for_ranges(y.size(), 2, [&](int64_t begin, int64_t end, Scratch&) {
    dispatch_size(y.dtype(), [&]<class T>() {
      const auto move = [from = reinterpret_cast<const T*>(data.raw()), to = reinterpret_cast<T*>(y.raw())](
                            int64_t i, int64_t offset) { to[i] = from[offset]; };
      dispatch<int64_t, int32_t>(indices.dtype(),
                                 [&]<class Index>() { picked.for_each(indices.data<Index>(), begin, end, move); });
    });
  });
}

class Gather final : public Op {
 public:
  Gather(std::string_view name, Addressing::Kind kind, const Attributes& attributes)
      : name_(name),
        addressing_{kind, attributes.get<int64_t>(kind == Addressing::Kind::tuples ? "batch_dims" : "axis", 0)} {}

  const Addressing& addressing() const { return addressing_; }

  std::string_view name() const override { return name_; }
  bool moves(int input) const override { return input == 0; }

  void rules(Rules& r) const override {
    const auto [data, indices] = r.inputs<2>();
    addressing_.rules(r, data, indices, r.output());
  }

  void eval(Context& c) const override {
    const Tensor& data = c.input(0);
    Tensor& y = c.output();
    if (addressing_.kind == Addressing::Kind::elements) {
      return gather_elements(data, c.input(1), normalize_axis(addressing_.axis, data.rank()), y, c.pool());
    }
    const Scratch::Frame frame(c.pool().scratch());
    const auto [offsets, length, period] = addressing_.locate(data.shape(), c.input(1), c.pool().scratch());
    kernels::gather_blocks(data, offsets, length, period, y, c.pool());
  }

 private:
  std::string_view name_;
  Addressing addressing_;
};

}  // namespace

std::optional<int64_t> gather_axis(const Op& op) {
  const auto* gather = dynamic_cast<const Gather*>(&op);
  if (!gather || gather->addressing().kind != Addressing::Kind::slices) return std::nullopt;
  return gather->addressing().axis;
}

void register_gather(Registry& registry) {
  const auto add = [&](std::string_view name, Addressing::Kind kind) { registry.add<Gather>(name, name, kind); };
  add("Gather", Addressing::Kind::slices);
  add("GatherElements", Addressing::Kind::elements);
  add("GatherND", Addressing::Kind::tuples);
}

}  // namespace tinfer
