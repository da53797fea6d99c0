#include <algorithm>
#include <type_traits>

#include "core/arithmetic.hpp"
#include "core/vectorized.hpp"
#include "kernels/copy.hpp"
#include "kernels/wrapping.hpp"
#include "ops/families.hpp"
#include "ops/indexing/addressing.hpp"

namespace tinfer {
namespace {

enum class ScatterReduction : uint8_t { none, add, mul, max, min };

/// In the order of the indices, so that a repeated index has one outcome. Threads take different parts of each block.
/// `combine` gets the target, the update and their length.
template <class T>
void scatter_blocks(const Tensor& updates, const Addressing::Blocks& blocks, Tensor& y, ThreadPool& pool,
                    auto combine) {
  constexpr int64_t kStrip = 512;
  const int64_t length = blocks.length;
  pool.for_ranges(ceil_div(length, kStrip), kStrip * std::ssize(blocks.offsets),
                  [&](int64_t begin, int64_t end, Scratch&) {
                    const T* update = reinterpret_cast<const T*>(updates.raw()) + begin * kStrip;
                    T* target = reinterpret_cast<T*>(y.raw()) + begin * kStrip;
                    const int64_t count = std::min(end * kStrip, length) - begin * kStrip;
                    for (const int64_t offset : blocks.offsets) {
                      combine(target + offset, update, count);
                      update += length;
                    }
                  });
}

template <class T>
void reduce_into(T* target, const T* update, int64_t count, ScatterReduction reduction) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto loop = [=](auto combine) {
    for (int64_t i = 0; i < count; ++i) target[i] = static_cast<T>(combine(target[i], update[i]));
  };
  const auto add = [=] { loop(std::plus<Wrapping>()); };
  if (reduction == ScatterReduction::add) return std::is_same_v<T, float> && count > 1 ? vectorized(add) : add();
  if (reduction == ScatterReduction::mul) return loop(std::multiplies<Wrapping>());
  reduction == ScatterReduction::max ? loop(kernels::max_or_nan) : loop(kernels::min_or_nan);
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
    kernels::copy(c.input(0), kernels::Placement::dense(y.shape()), y, c.pool());
    const auto assign = [&]<class T>() {
      scatter_blocks<T>(updates, blocks, y, c.pool(), [](T* target, const T* update, int64_t count) {
        if (count == 1) {
          *target = *update;
        } else {
          std::copy_n(update, count, target);
        }
      });
    };
    const auto reduce = [&]<class T>() {
      scatter_blocks<T>(updates, blocks, y, c.pool(),
                        [reduction = reduction_](T* target, const T* update, int64_t count) {
                          reduce_into(target, update, count, reduction);
                        });
    };
    if (reduction_ == ScatterReduction::none) return dispatch_size(y.dtype(), assign);
    y.dtype() == DType::boolean ? dispatch<bool>(y.dtype(), reduce) : dispatch_number(y.dtype(), reduce);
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
