// The operators that keep some elements and zero the others.
#include <algorithm>

#include "kernels/copy.hpp"
#include "ops/families.hpp"
#include "ops/random/generator.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

class Trilu final : public Op {
 public:
  explicit Trilu(const Attributes& attributes) : upper_(attributes.get<bool>("upper", true)) {}

  std::string_view name() const override { return "Trilu"; }
  bool moves(int input) const override { return input == 0; }

  void rules(Rules& r) const override {
    const auto [x, k] = r.inputs<2>(1);
    r.at_least(x.rank, 2);
    expect_one_integer(r, k);
    r.alike(r.output(), x);
  }

  void eval(Context& c) const override {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    const int64_t rows = x.shape()[-2];
    const int64_t columns = x.shape()[-1];
    const int64_t diagonal = std::clamp<int64_t>(c.has_input(1) ? integer_at(c.input(1), 0) : 0, -rows, columns);
    dispatch_size(x.dtype(), [&]<class T>() {
      c.pool().for_ranges(x.size() / columns, columns, [&](int64_t begin, int64_t end, Scratch&) {
        for (int64_t row = begin; row < end; ++row) {
          const T* from = reinterpret_cast<const T*>(x.raw()) + row * columns;
          T* to = reinterpret_cast<T*>(y.raw()) + row * columns;
          const int64_t cut = std::clamp<int64_t>(row % rows + diagonal + (upper_ ? 0 : 1), 0, columns);
          if (upper_) {
            std::copy(from + cut, from + columns, std::fill_n(to, cut, T{}));
          } else {
            std::fill_n(std::copy_n(from, cut, to), columns - cut, T{});
          }
        }
      });
    });
  }

 private:
  bool upper_;
};

/// The identity, unless it is told to train. With a seed, it drops what NumPy's `RandomState(seed)` would.
class Dropout final : public Op {
 public:
  explicit Dropout(const Attributes& attributes) : seed_(attributes.find<int64_t>("seed")) {}

  std::string_view name() const override { return "Dropout"; }
  bool is_pure() const override { return seed_.has_value(); }

  void rules(Rules& r) const override {
    const auto [x, ratio, training] = r.inputs<3>(1);
    const auto [y, mask] = r.outputs<2>();
    for (const Term& term : {x, ratio}) r.one_of(term.dtype, kFloats | kTinyFloats);
    for (const Term& term : {training, mask}) r.equal(term.dtype, DType::boolean);
    for (const Term& term : {ratio, training}) expect_one_element(r, term);
    r.alike(y, x);
    r.equal(mask.shape, x.shape);
  }

  void eval(Context& c) const override {
    if (c.has_input(2) && c.input(2).item<bool>()) return drop(c);
    c.output().assign(c.input(0));
    if (c.has_output(1)) std::ranges::fill(c.output(1).values<bool>(), true);
  }

 private:
  void drop(Context& c) const {
    const double ratio = c.has_input(1) ? c.input(1).item<double>() : 0.5;
    require(ratio >= 0 && ratio < 1, "the ratio is {}, expected at least 0 and less than 1", ratio);
    RandomGenerator random(seed_);
    Tensor values = c.input(0).cast(DType::float64).copy();
    bool* mask = c.has_output(1) ? c.output(1).data<bool>() : nullptr;
    for (double& value : values.values<double>()) {
      const bool kept = random.uniform() >= ratio;
      value *= kept ? 1 / (1 - ratio) : 0;
      if (mask != nullptr) *mask++ = kept;
    }
    c.output().assign(values.cast(c.input(0).dtype()));
  }

  std::optional<int64_t> seed_;
};

}  // namespace

void register_mask(Registry& registry) {
  registry.add<Trilu>("Trilu");
  registry.add<Dropout>("Dropout");
}

}  // namespace tinfer
