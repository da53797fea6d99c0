#include "ops/math/binary.hpp"

#include "core/error.hpp"
#include "ops/families.hpp"
#include "ops/math/symbolic.hpp"

namespace tinfer {
namespace {

using kernels::BinaryFunction;

struct BinaryEntry {
  const char* name;
  BinaryFunction function;
  DTypeSet dtypes = kNumbers;
};

// ONNX lets Min and Max have any number of inputs; its loader chains them.
constexpr BinaryEntry kBinaryOperators[] = {
    {"Add", BinaryFunction::add},
    {"And", BinaryFunction::bit_and, kBool},
    {"BitwiseAnd", BinaryFunction::bit_and, kIntegers},
    {"BitwiseOr", BinaryFunction::bit_or, kIntegers},
    {"BitwiseXor", BinaryFunction::bit_xor, kIntegers},
    {"Div", BinaryFunction::div},
    {"Equal", BinaryFunction::equal, kNumbers | kBool | DTypeSet{DType::string}},
    {"Greater", BinaryFunction::greater},
    {"GreaterOrEqual", BinaryFunction::greater_equal},
    {"Less", BinaryFunction::less},
    {"LessOrEqual", BinaryFunction::less_equal},
    {"Max", BinaryFunction::max},
    {"Min", BinaryFunction::min},
    {"Mul", BinaryFunction::mul},
    {"Or", BinaryFunction::bit_or, kBool},
    {"Pow", BinaryFunction::pow},
    {"PRelu", BinaryFunction::prelu},
    {"Sub", BinaryFunction::sub},
    {"Xor", BinaryFunction::bit_xor, kBool},
};

OpPtr make_mod(const Attributes& attributes) {
  return make_op<Binary>("Mod", kNumbers,
                         attributes.get<bool>("fmod", false) ? BinaryFunction::fmod : BinaryFunction::mod);
}

OpPtr make_bit_shift(const Attributes& attributes) {
  require(attributes.has("direction"), "the attribute 'direction' is missing");
  const bool right = attributes.choice<bool>("direction", {"LEFT", "RIGHT"});
  return make_op<Binary>("BitShift", kIntegers, right ? BinaryFunction::shift_right : BinaryFunction::shift_left);
}

}  // namespace

void Binary::rules(Rules& r) const {
  const auto [a, b] = r.inputs<2>();
  const Term y = r.output();
  r.one_of(a.dtype, dtypes_);
  r.one_of(b.dtype, dtypes_);
  if (function_ != BinaryFunction::pow) r.equal(b.dtype, a.dtype);
  if (is_comparison(function_)) {
    r.equal(y.dtype, DType::boolean);
  } else {
    r.equal(y.dtype, a.dtype);
  }
  if (function_ == BinaryFunction::prelu) {
    r.equal(y.shape, a.shape);
    r.given(b.shape, a.shape, [&](const Dims& slope, const Dims& shape) { r.broadcasts_to(slope, shape); });
  } else {
    state_broadcast(r, y, {a, b});
  }
  map_elements(r, y, {a, b}, [&, dtype = a.fact().dtype](std::span<const Dim> values) {
    return apply_symbolically(function_, dtype, values[0], values[1]);
  });
}

void Where::rules(Rules& r) const {
  const auto [condition, a, b] = r.inputs<3>();
  const Term y = r.output();
  r.equal(condition.dtype, DType::boolean);
  r.equal(b.dtype, a.dtype);
  r.equal(y.dtype, a.dtype);
  state_broadcast(r, y, {condition, a, b});
  map_elements(r, y, {condition, a, b}, [](std::span<const Dim> values) {
    if (values[0].is_constant()) return values[values[0].is(0) ? 2 : 1];
    return values[1] == values[2] ? values[1] : values[2] + values[0] * (values[1] - values[2]);
  });
}

void register_binary(Registry& registry) {
  for (const BinaryEntry& entry : kBinaryOperators)
    registry.add<Binary>(entry.name, entry.name, entry.dtypes, entry.function);
  registry.add("BitShift", make_bit_shift);
  registry.add("Mod", make_mod);
  registry.add<Where>("Where");
}

}  // namespace tinfer
