#include "ops/quantized/narrow_codes.hpp"

#include <bit>

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "ops/quantized/codes.hpp"

namespace tinfer {
namespace {

int checked_code_bits(int64_t bits) {
  require(bits == 2 || bits == 4 || bits == 8, "the attribute 'bits' is {}, expected 2, 4 or 8", bits);
  return static_cast<int>(bits);
}

int packed_code(const uint8_t* row, int64_t index, int bits) {
  return (row[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1);
}

/// Calls `body(from, to)` on each row of the only input and of the output, which have a byte for each element.
void for_each_code_row(Context& c, FunctionRef<void(const uint8_t* from, uint8_t* to)> body) {
  const Tensor& x = c.input(0);
  Tensor& y = c.output();
  const int64_t from_length = x.shape()[-1];
  const int64_t to_length = y.shape()[-1];
  c.pool().for_ranges(y.size() / to_length, from_length + to_length, [&](int64_t begin, int64_t end, Scratch&) {
    for (int64_t row = begin; row < end; ++row) body(codes_of(x) + row * from_length, codes_of(y) + row * to_length);
  });
}

template <int kBits>
void pack_code_row(const uint8_t* __restrict from, int64_t length, int offset, uint8_t* __restrict to) {
  constexpr int kPerByte = 8 / kBits;
  const auto byte = [=](int64_t index, int64_t count) {
    int codes = 0;
    for (int i = 0; i < count; ++i) codes |= ((from[index * kPerByte + i] + offset) & ((1 << kBits) - 1)) << i * kBits;
    return static_cast<uint8_t>(codes);
  };
  const int64_t whole = length / kPerByte;
  for (int64_t index = 0; index < whole; ++index) to[index] = byte(index, kPerByte);
  if (length % kPerByte != 0) to[whole] = byte(whole, length % kPerByte);
}

}  // namespace

void PackCodes::rules(Rules& r) const {
  const auto [x] = r.inputs<1>();
  r.one_of(x.dtype, kByteCodes | kTinyIntegers);
  r.at_least(x.rank, 1);
  r.equal(r.output().dtype, DType::uint8);
  r.given(x.dtype, x.shape, [&](DType dtype, Dims shape) {
    shape.back() = ceil_div(shape.back(), Dim(8 / bits_of(dtype)));
    r.equal(r.output().shape, shape);
  });
}

void PackCodes::eval(Context& c) const {
  const int bits = bits_of(c.input(0).dtype());
  const int offset = -code_range(c.input(0).dtype()).low;
  const int64_t length = c.input(0).shape()[-1];
  const auto pack = bits == 2 ? pack_code_row<2> : bits == 4 ? pack_code_row<4> : pack_code_row<8>;
  for_each_code_row(c, [&](const uint8_t* from, uint8_t* to) { pack(from, length, offset, to); });
}

UnpackCodes::UnpackCodes(int64_t bits, bool centred) : bits_(checked_code_bits(bits)), centred_(centred) {}

void UnpackCodes::rules(Rules& r) const {
  const auto [x, like] = r.inputs<2>(1);
  const Term y = r.output();
  r.at_least(x.rank, 1);
  r.equal(y.rank, x.rank);
  r.equal(y.shape, like.shape);
  const bool trims = static_cast<bool>(like);
  r.given(x.dtype, [&, x = x](DType dtype) {
    if (dtype != DType::uint8) return r.alike(y, x);
    r.equal(y.dtype, centred_ ? DType::int8 : DType::uint8);
    const Dim per_byte = 8 / bits_;
    r.given(trims ? y.shape : x.shape, [&](Dims shape) {
      if (shape.empty()) return;
      shape.back() = trims ? ceil_div(shape.back(), per_byte) : shape.back() * per_byte;
      r.equal(trims ? x.shape : y.shape, shape);
    });
  });
}

void UnpackCodes::eval(Context& c) const {
  if (c.input(0).dtype() != DType::uint8) return c.output().assign(c.input(0));
  const int offset = centred_ ? 1 << (bits_ - 1) : 0;
  for_each_code_row(c, [bits = bits_, offset, length = c.output().shape()[-1]](const uint8_t* from, uint8_t* to) {
    for (int64_t i = 0; i < length; ++i) to[i] = static_cast<uint8_t>(packed_code(from, i, bits) - offset);
  });
}

DequantizeNBits::DequantizeNBits(const Attributes& attributes)
    : settings_{.depth = attributes.get<int64_t>("K"),
                .columns = attributes.get<int64_t>("N"),
                .bits = checked_code_bits(attributes.get<int64_t>("bits", 4)),
                .block = attributes.get<int64_t>("block_size"),
                .may_round = attributes.get<int64_t>("accuracy_level", 0) == 4} {
  constexpr int64_t kLargest = int64_t{1} << 30;
  for (const int64_t size : {settings_.depth, settings_.columns}) {
    require(size > 0 && size <= kLargest, "the attribute 'K' or 'N' is {}, expected 1 to {}", size, kLargest);
  }
  require(settings_.block >= 16 && settings_.block <= kLargest && std::has_single_bit<uint64_t>(settings_.block),
          "the attribute 'block_size' is {}, expected a power of two from 16 up", settings_.block);
  require(attributes.get<int64_t>("weight_prepacked", 0) == 0, "the weights are packed for a GPU, expected plain ones");
}

void DequantizeNBits::rules(Rules& r) const {
  const auto [codes, scales, zeros, groups] = r.inputs<4>(2);
  const int64_t columns = settings_.columns;
  const int64_t blocks = ceil_div(settings_.depth, settings_.block);
  r.equal(codes.dtype, DType::uint8);
  r.one_of(scales.dtype, kQuantizedReals);
  r.one_of(zeros.dtype, kQuantizedReals | DTypeSet{DType::uint8});
  r.equal(groups.dtype, DType::int32);
  r.equal(r.output().dtype, scales.dtype);
  r.equal(r.output().shape, {columns, settings_.depth});
  // Older models have these flat.
  r.given(codes.shape, [&](const Dims& shape) {
    r.equal(product(shape), columns * (blocks * settings_.block / 8) * settings_.bits);
  });
  r.given(scales.shape, [&](const Dims& shape) { r.equal(product(shape), columns * blocks); });
  r.given(zeros.dtype, zeros.shape, [&](DType dtype, const Dims& shape) {
    r.equal(product(shape), columns * (dtype == DType::uint8 ? ceil_div(blocks * settings_.bits, 8) : blocks));
  });
  r.given(groups.shape, [&](const Dims& shape) { r.at_most(settings_.depth, product(shape)); });
}

void DequantizeNBits::compute(Context& c) const {
  const int64_t depth = settings_.depth;
  const int bits = settings_.bits;
  const int64_t blocks = ceil_div(depth, settings_.block);
  const int32_t* groups = c.optional_data<int32_t>(kGroups);
  for (int64_t k = 0; groups && k < depth; ++k) {
    require(groups[k] >= 0 && groups[k] < blocks, "a group index is {}, expected 0 to {}", groups[k], blocks - 1);
  }
  const auto zero_point = [&](int64_t column, int64_t block) {
    if (!c.has_input(kZeros)) return static_cast<float>(1 << (bits - 1));
    const Tensor& zeros = c.input(kZeros);
    if (zeros.dtype() != DType::uint8) return zeros.data<float>()[column * blocks + block];
    return static_cast<float>(packed_code(codes_of(zeros) + column * ceil_div(blocks * bits, 8), block, bits));
  };
  float* weights = c.output().data<float>();
  c.pool().for_ranges(settings_.columns, depth, [&](int64_t begin, int64_t end, Scratch&) {
    for (int64_t column = begin; column < end; ++column) {
      const uint8_t* codes = codes_of(c.input(kCodes)) + column * (blocks * settings_.block / 8) * bits;
      const float* scales = c.input(kScales).data<float>() + column * blocks;
      for (int64_t k = 0; k < depth; ++k) {
        const int64_t block = groups ? groups[k] : k / settings_.block;
        const auto code = static_cast<float>(packed_code(codes, k, bits));
        weights[column * depth + k] = (code - zero_point(column, block)) * scales[block];
      }
    }
  });
}

}  // namespace tinfer
