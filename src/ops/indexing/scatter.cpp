#include <algorithm>
#include <type_traits>

#include "ops/families.hpp"
#include "ops/indexing/addressing.hpp"

namespace tinfer {
namespace {

enum class ScatterReduction : uint8_t { none, add, mul, max, min };

/// In the order of the indices and on one thread, so that a repeated index has one outcome.
template <class T, class Combine>
void scatter_blocks(const Tensor& updates, const Addressing::Blocks& blocks, Tensor& y, const Combine& combine) {
  const T* update = reinterpret_cast<const T*>(updates.raw());
  const int64_t length = blocks.length;
  for (const int64_t offset : blocks.offsets) {
    T* target = reinterpret_cast<T*>(y.raw()) + offset;
    for (int64_t i = 0; i < length; ++i) target[i] = combine(target[i], update[i]);
    update += length;
  }
}

template <class T>
void scatter_reducing(const Tensor& updates, const Addressing::Blocks& blocks, Tensor& y, ScatterReduction reduction) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  scatter_blocks<T>(updates, blocks, y, [reduction](T a, T b) {
    if (reduction == ScatterReduction::add) return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
    if (reduction == ScatterReduction::mul) return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
    const bool is_nan = b != b;
    return is_nan || (reduction == ScatterReduction::max ? b > a : b < a) ? b : a;
  });
}

class Scatter final : public Op {
 public:
  Scatter(Addressing::Kind kind, const Attributes& attributes)
      : addressing_{kind, kind == Addressing::Kind::elements ? attributes.get<int64_t>("axis", 0) : 0},
        reduction_(attributes.choice<ScatterReduction>("reduction", {"none", "add", "mul", "max", "min"})) {}

  std::string_view name() const override {
    return addressing_.kind == Addressing::Kind::elements ? "ScatterElements" : "ScatterND";
  }
  bool moves(int input) const override { return input != 1 && reduction_ == ScatterReduction::none; }

  void rules(Rules& r) const override {
    const auto [data, indices, updates] = r.inputs<3>();
    if (reduction_ != ScatterReduction::none) r.one_of(data.dtype, kNumbers | kBool);
    r.alike(r.output(), data);
    addressing_.rules(r, data, indices, updates);
  }

  void eval(Context& c) const override {
    if (reduction_ == ScatterReduction::none) return scatter(c);
    c.widened([this](Context& wide) { scatter(wide); });
  }

 private:
  void scatter(Context& c) const {
    const Tensor& updates = c.input(2);
    Tensor& y = c.output();
    const Scratch::Frame frame(c.pool().scratch());
    const Addressing::Blocks blocks = addressing_.locate(y.shape(), c.input(1), c.pool().scratch());
    y.assign(c.input(0));
    if (reduction_ == ScatterReduction::none) {
      dispatch_size(y.dtype(), [&]<class T>() {
        scatter_blocks<T>(updates, blocks, y, [](const T&, const T& update) { return update; });
      });
    } else if (y.dtype() == DType::boolean) {
      scatter_reducing<bool>(updates, blocks, y, reduction_);
    } else {
      dispatch_number(y.dtype(), [&]<class T>() { scatter_reducing<T>(updates, blocks, y, reduction_); });
    }
  }

  Addressing addressing_;
  ScatterReduction reduction_;
};

}  // namespace

void register_scatter(Registry& registry) {
  registry.add<Scatter>("ScatterElements", Addressing::Kind::elements);
  registry.add<Scatter>("ScatterND", Addressing::Kind::tuples);
}

}  // namespace tinfer
