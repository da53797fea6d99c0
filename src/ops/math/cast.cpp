#include "ops/math/cast.hpp"

#include "core/error.hpp"
#include "ops/families.hpp"
#include "ops/math/symbolic.hpp"

namespace tinfer {
namespace {

constexpr DTypeSet kCastable = kNumbers | kBool | kTinyFloats | kTinyIntegers | DTypeSet{DType::string};

/// The same bits under another dtype of the same width.
class BitCast final : public Op {
 public:
  explicit BitCast(const Attributes& attributes) : to_(attributes.get<DType>("to")) {}

  std::string_view name() const override { return "BitCast"; }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    r.equal(r.output().dtype, to_);
    r.equal(r.output().shape, x.shape);
    r.given(x.dtype, [&](DType from) {
      require(from != DType::string && bits_of(from) == bits_of(to_), "cannot read the bits of {} as {}", from, to_);
    });
  }

  void eval(Context& c) const override {
    const Tensor& x = c.input(0);
    // Any byte but 0 and 1 would be an invalid bool.
    const DType copied_as = to_ == DType::boolean ? DType::uint8 : to_;
    convert(copied_as, x.raw(), to_, c.output().raw(), x.size());
  }

 private:
  DType to_;
};

}  // namespace

Cast::Cast(bool like, const Attributes& attributes)
    : to_(like ? std::nullopt : std::optional(attributes.get<DType>("to"))),
      options_{.saturate = attributes.get<bool>("saturate", true),
               .power_of_two = attributes.choice<ConvertOptions::Rounding>("round_mode", {"up", "down", "nearest"})} {}

void Cast::rules(Rules& r) const {
  const Term x = to_ ? r.inputs<1>()[0] : r.inputs<2>()[0];
  const Term y = r.output();
  if (to_) {
    r.equal(y.dtype, *to_);
  } else {
    r.equal(y.dtype, r.input(1).dtype);
  }
  r.one_of(x.dtype, kCastable);
  r.one_of(y.dtype, kCastable);
  r.equal(y.shape, x.shape);
  map_elements(r, y, {x}, [&](std::span<const Dim> values) {
    if (y.fact().dtype != DType::boolean || x.fact().dtype == DType::boolean) return values[0];
    return 1 - apply_symbolically(kernels::BinaryFunction::equal, x.fact().dtype, values[0], 0);
  });
}

void Cast::eval(Context& c) const {
  const Tensor& x = c.input(0);
  Tensor& y = c.output();
  c.pool().for_ranges(x.size(), 2, [&](int64_t begin, int64_t end, Scratch&) {
    convert(x.dtype(), x.raw() + begin * size_of(x.dtype()), y.dtype(), y.raw() + begin * size_of(y.dtype()),
            end - begin, options_);
  });
}

void register_cast(Registry& registry) {
  registry.add<Cast>("Cast", false);
  registry.add<Cast>("CastLike", true);
  registry.add<BitCast>("BitCast");
}

}  // namespace tinfer
