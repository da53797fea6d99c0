#include "ops/math/symbolic.hpp"

#include <algorithm>
#include <cmath>

#include "core/strided.hpp"

namespace tinfer {
namespace {

/// Up to this, every whole number is a float32.
constexpr int64_t kLargestExactFloat = 1 << 24;

/// The tracked elements, or those of a small constant of floats that are whole numbers.
std::optional<Dims> whole_elements(const Fact& fact) {
  const Tensor& constant = fact.constant;
  if (fact.elements || !kFloats.contains(constant.dtype()) || constant.size() > kMaxSymbolicElements) {
    return fact.elements;
  }
  Dims elements;
  for (const double value : constant.to_vector<double>()) {
    const bool whole = std::abs(value) <= kLargestExactFloat && value == std::floor(value);
    elements.push_back(whole && !(value == 0 && std::signbit(value)) ? Dim(static_cast<int64_t>(value)) : Dim());
  }
  return elements;
}

Dim truth_of_at_most(const Dim& a, const Dim& b) {
  if (const auto truth = decide_at_most(a, b)) return *truth;
  return min(max(b - a + 1, 0), 1);
}

Dim truth_of_equal(const Dim& a, const Dim& b) {
  if (const auto truth = decide_equal(a, b)) return *truth;
  return 1 - min(max(a - b, b - a), 1);
}

/// Division that rounds towards zero, by a divisor of known sign.
Dim truncated_div(const Dim& a, const Dim& b) {
  if (b.range().high < 0) return -truncated_div(a, -b);
  if (b.range().low < 0) return {};
  return floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
}

}  // namespace

void state_broadcast(Rules& r, Term y, std::initializer_list<Term> operands) {
  // With only scalars beside it, an operand has the result's shape, which then also flows backwards.
  const auto has_axes = [](const Term& operand) { return operand.rank.get() != 0; };
  if (std::ranges::count_if(operands, has_axes) == 1) {
    return r.equal(y.shape, std::ranges::find_if(operands, has_axes)->shape);
  }
  // A rank that no other operand reaches is that of the one whose rank is open.
  const auto may_set_rank = [rank = y.fact().rank()](const Term& term) {
    return term.rank.get().value_or(rank) >= rank;
  };
  if (y.rank.get() && std::ranges::count_if(operands, may_set_rank) == 1) {
    r.equal(std::ranges::find_if(operands, may_set_rank)->rank, y.rank);
  }
  Dims shape;
  for (const Term& operand : operands) {
    const auto own = operand.shape.get();
    if (!own) return r.defer();
    shape = r.broadcast(shape, *own);
  }
  r.equal(y.shape, shape);
}

void map_elements(Rules& r, Term y, std::initializer_list<Term> operands,
                  FunctionRef<Dim(std::span<const Dim>)> function) {
  const auto shape = y.fact().static_shape();
  if (!shape || std::ranges::none_of(operands, [](const Term& term) { return term.fact().elements.has_value(); }))
    return;
  const auto count = product(*y.fact().shape).constant();
  if (!count || *count == 0 || *count > kMaxSymbolicElements) return;

  std::vector<Dims> arguments(*count);
  for (const Term& operand : operands) {
    const auto own_shape = operand.fact().static_shape();
    if (!own_shape) return;
    const auto elements = whole_elements(operand.fact());
    const StridedWalk walk(*shape, {broadcast_strides(*own_shape, *shape)});
    walk.for_each_run([&](const StridedWalk::Run& run) {
      for (int64_t i = 0; i < run.count; ++i) {
        arguments[run.position + i].push_back(elements ? (*elements)[run.offsets[0] + i * walk.inner_stride(0)]
                                                       : Dim());
      }
    });
  }
  Dims results;
  for (const Dims& values : arguments) results.push_back(if_representable(r, y.fact().dtype, function(values)));
  r.set_elements(y, results);
}

Dim if_representable(Rules& r, DType dtype, const Dim& value) {
  if (!value.known() || dtype == DType::int64 || dtype == DType::boolean) return value;
  const auto [low, high] = value.range();
  if (kNativeFloats.contains(dtype)) {
    if (low >= kLargestExactFloat || high <= -kLargestExactFloat) return {};
    r.assume_at_most(value, kLargestExactFloat);
    r.assume_at_most(-kLargestExactFloat, value);
    return value;
  }
  if (!kIntegers.contains(dtype)) return {};
  const bool is_signed = kSigned.contains(dtype);
  const int64_t largest = INT64_MAX >> std::max(63 - bits_of(dtype) + (is_signed ? 1 : 0), 0);
  const int64_t smallest = is_signed ? -largest - 1 : 0;
  if (low >= smallest && high <= largest) return value;
  if (dtype != DType::int32 || low >= largest || high <= smallest) return {};
  // A model that keeps its sizes in int32 expects them to fit.
  r.assume_at_most(value, largest);
  r.assume_at_most(smallest, value);
  return value;
}

Dim apply_symbolically(kernels::BinaryFunction function, DType dtype, const Dim& a, const Dim& b) {
  using Function = kernels::BinaryFunction;
  const bool logical = dtype == DType::boolean;
  const bool divisible = kIntegers.contains(dtype) && !b.is(0);
  // clang-format off
  switch (function) {
    case Function::add:           return a + b;
    case Function::sub:           return a - b;
    case Function::mul:           return a * b;
    case Function::div:           return divisible ? truncated_div(a, b) : Dim();
    case Function::mod:           return divisible ? a % b : Dim();
    case Function::fmod:          return divisible ? a - truncated_div(a, b) * b : Dim();
    case Function::pow:           return b.is(2) ? a * a : b.is(1) ? a : Dim();
    case Function::min:           return min(a, b);
    case Function::max:           return max(a, b);
    case Function::bit_and:       return !logical ? Dim() : a.is(0) || b.is(0) ? 0 : min(a, b);
    case Function::bit_or:        return !logical ? Dim() : a.is(1) || b.is(1) ? 1 : max(a, b);
    case Function::bit_xor:       return logical ? (a + b) % 2 : Dim();
    case Function::equal:         return truth_of_equal(a, b);
    case Function::less:          return 1 - truth_of_at_most(b, a);
    case Function::less_equal:    return truth_of_at_most(a, b);
    case Function::greater:       return 1 - truth_of_at_most(a, b);
    case Function::greater_equal: return truth_of_at_most(b, a);
    default:                      return {};
  }
  // clang-format on
}

}  // namespace tinfer
