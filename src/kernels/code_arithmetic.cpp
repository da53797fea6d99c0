#include "kernels/code_arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/code_arithmetic.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// A byte in the low bits of 2^23 adds itself to that number, so one operation both converts a code and unsigns it.
class CenteredReader {
 public:
  CenteredReader(CenteredCodes codes, int64_t first)
      : data_(codes.data + first),
        bits_(broadcast(0x1p23f + (codes.is_signed ? 128.0f : 0.0f))),
        zero_(bits_ + broadcast(static_cast<float>(codes.zero))) {}

  HWY_INLINE Vector operator()(int64_t offset, int64_t lanes) const {
    const IntVector bytes = lanes == kLanes ? hn::PromoteTo(kIntTag, hn::LoadU(kCodeTag, data_ + offset))
                                            : load_codes(data_ + offset, {.low = 0, .high = 255}, lanes);
    return hn::Xor(hn::BitCast(kFloatTag, bytes), bits_) - zero_;
  }

 private:
  const uint8_t* data_;
  Vector bits_;
  Vector zero_;
};

/// Stores the codes of `x * factor(offset, lanes) + term(offset, lanes)`.
template <class Factor, class Term>
void store_combined(const CodeCombination& c, int64_t first, int64_t count, uint8_t* y, Factor factor, Term term) {
  constexpr int kVectors = 4;
  const CenteredReader x(c.x, first);
  const Vector least = broadcast(c.least);
  const auto zero = static_cast<float>(c.zero);
  const CodeRange range = c.range;
  const auto compute = [&](int64_t i, auto lanes) TINFER_INLINE_LAMBDA {
    return hn::Max(least, hn::MulAdd(x(i, lanes), factor(i, lanes), term(i, lanes)));
  };
  int64_t done = 0;
  for (; done + kVectors * kLanes <= count; done += kVectors * kLanes) {
    Vector results[kVectors];
    TINFER_UNROLL
    for (int i = 0; i < kVectors; ++i) results[i] = compute(done + i * kLanes, AllLanes());
    store_codes(results, zero, range, y + first + done, kLanes);
  }
  for_each_vector(count - done, [&](int64_t i, auto lanes) TINFER_INLINE_LAMBDA {
    store_codes(compute(done + i, lanes), broadcast(zero), range, y + first + done + i, lanes);
  });
}

/// Calls `body` with a function that reads the coefficients.
template <class Body>
HWY_INLINE void with_reader(Coefficients from, const Body& body) {
  if (from.varies)
    return body([from](int64_t i, auto lanes) TINFER_INLINE_LAMBDA { return load(from.data + i, lanes); });
  body([value = *from.data](int64_t, auto) TINFER_INLINE_LAMBDA { return broadcast(value); });
}

}  // namespace

void combine_code_run(const CodeCombination& c, int64_t first, int64_t count, uint8_t* y) {
  with_reader(c.factors, [&](auto factor) HWY_ATTR {
    if (!c.other.data)
      return with_reader(c.terms, [&](auto term) HWY_ATTR { store_combined(c, first, count, y, factor, term); });
    const CenteredReader other(c.other, first);
    store_combined(c, first, count, y, factor,
                   [other, weight = *c.terms.data](int64_t i, auto lanes)
                       TINFER_INLINE_LAMBDA { return other(i, lanes) * broadcast(weight); });
  });
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void combine_codes(const CodeCombination& combination, int64_t first, int64_t count, uint8_t* y) {
  TINFER_DISPATCH(combine_code_run)(combination, first, count, y);
}

}  // namespace tinfer::kernels
#endif
