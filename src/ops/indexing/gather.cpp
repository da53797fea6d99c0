#include "kernels/copy.hpp"
#include "ops/families.hpp"
#include "ops/indexing/addressing.hpp"

namespace tinfer {
namespace {

class Gather final : public Op {
 public:
  Gather(std::string_view name, Addressing::Kind kind, const Attributes& attributes)
      : name_(name),
        addressing_{kind, attributes.get<int64_t>(kind == Addressing::Kind::tuples ? "batch_dims" : "axis", 0)} {}

  std::string_view name() const override { return name_; }
  bool moves(int input) const override { return input == 0; }

  void rules(Rules& r) const override {
    const auto [data, indices] = r.inputs<2>();
    addressing_.rules(r, data, indices, r.output());
  }

  void eval(Context& c) const override {
    const Tensor& data = c.input(0);
    Tensor& y = c.output();
    const Scratch::Frame frame(c.pool().scratch());
    const auto [offsets, length, period] = addressing_.locate(data.shape(), c.input(1), c.pool().scratch());
    kernels::gather_blocks(data, offsets, length, period, y, c.pool());
  }

 private:
  std::string_view name_;
  Addressing addressing_;
};

}  // namespace

void register_gather(Registry& registry) {
  const auto add = [&](std::string_view name, Addressing::Kind kind) { registry.add<Gather>(name, name, kind); };
  add("Gather", Addressing::Kind::slices);
  add("GatherElements", Addressing::Kind::elements);
  add("GatherND", Addressing::Kind::tuples);
}

}  // namespace tinfer
