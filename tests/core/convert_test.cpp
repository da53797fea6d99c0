#include "core/convert.hpp"
#include "tinfer/error.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <string>
#include <vector>

#include "tinfer/op/dtypes.hpp"
#include "tinfer/tensor.hpp"

namespace tinfer {
namespace {

double round_trip(double value, DType dtype, const ConvertOptions& options = {}) {
  Tensor narrow(dtype, {});
  convert(DType::float64, reinterpret_cast<const std::byte*>(&value), dtype, narrow.raw(), 1, options);
  return narrow.item<double>();
}

/// The finite values from zero up, in the order of their codes.
std::vector<double> ascending_values(DType dtype) {
  Tensor codes(DType::uint16, {int64_t{1} << (bits_of(dtype) - 1)});
  for (int64_t code = 0; code < codes.size(); ++code) codes.data<uint16_t>()[code] = static_cast<uint16_t>(code);
  if (size_of(dtype) == 1) codes = codes.cast(DType::uint8);
  std::vector<double> values = Tensor::view(dtype, codes.shape(), codes.raw()).to_vector<double>();
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  return values;
}

TEST_CASE("small floats have their documented range, and round to nearest with ties to even") {
  struct Format {
    DType dtype;
    double smallest;
    double largest;
  };
  for (const Format& format : {Format{DType::float16, 0x1p-24, 65504},
                               {DType::bfloat16, 0x1p-133, 0x1.fep127},
                               {DType::float8_e4m3fn, 0x1p-9, 448},
                               {DType::float8_e4m3fnuz, 0x1p-10, 240},
                               {DType::float8_e5m2, 0x1p-16, 57344},
                               {DType::float8_e5m2fnuz, 0x1p-17, 57344},
                               {DType::float6_e2m3fn, 0.125, 7.5},
                               {DType::float6_e3m2fn, 0.0625, 28},
                               {DType::float4_e2m1fn, 0.5, 6}}) {
    INFO(std::string(to_string(format.dtype)));
    const std::vector<double> values = ascending_values(format.dtype);
    CHECK(values[1] == format.smallest);
    CHECK(values.back() == format.largest);
    std::vector<double> probes;
    std::vector<double> expected;
    for (size_t code = 0; code + 1 < values.size(); ++code) {
      const double middle = (values[code] + values[code + 1]) / 2;
      probes.insert(probes.end(), {-values[code], std::nextafter(middle, 0), middle, std::nextafter(middle, INFINITY)});
      expected.insert(expected.end(), {-values[code], values[code], values[code + code % 2], values[code + 1]});
    }
    CHECK(Tensor::of(probes).cast(format.dtype).to_vector<double>() == expected);
  }
}

TEST_CASE("only 8-bit floats saturate, and only when asked") {
  const ConvertOptions overflow{.saturate = false};
  CHECK(round_trip(65520, DType::float16) == INFINITY);
  CHECK(round_trip(-1e300, DType::bfloat16) == -INFINITY);
  CHECK(round_trip(-INFINITY, DType::float8_e4m3fn) == -448);
  CHECK(round_trip(1e9, DType::float8_e5m2, overflow) == INFINITY);
  CHECK(std::isnan(round_trip(465, DType::float8_e4m3fn, overflow)));
  CHECK(std::isnan(round_trip(-1e9, DType::float8_e5m2fnuz, overflow)));
  CHECK(!std::signbit(round_trip(-1e-9, DType::float8_e4m3fnuz)));
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float8_e4m3fn, DType::float8_e4m3fnuz,
                            DType::float8_e5m2, DType::float8_e5m2fnuz, DType::float8_e8m0fnu}) {
    CHECK(std::isnan(round_trip(NAN, dtype)));
  }
}

TEST_CASE("powers of two round as asked") {
  using Rounding = ConvertOptions::Rounding;
  CHECK(round_trip(4.1, DType::float8_e8m0fnu) == 8);
  CHECK(round_trip(7.9, DType::float8_e8m0fnu, {.power_of_two = Rounding::down}) == 4);
  CHECK(round_trip(5.9, DType::float8_e8m0fnu, {.power_of_two = Rounding::nearest}) == 4);
  CHECK(round_trip(6, DType::float8_e8m0fnu, {.power_of_two = Rounding::nearest}) == 8);
  CHECK(round_trip(0, DType::float8_e8m0fnu) == 0x1p-127);
  CHECK(round_trip(INFINITY, DType::float8_e8m0fnu) == 0x1p127);
  CHECK(std::isnan(round_trip(0, DType::float8_e8m0fnu, {.saturate = false})));
}

TEST_CASE("integers wrap, and floats that no integer can hold are still defined") {
  CHECK(Tensor::scalar<int16_t>(200).item<int8_t>() == -56);
  CHECK(Tensor::scalar<int64_t>(-9).cast(DType::int4).item<int32_t>() == 7);
  CHECK(Tensor::scalar(-9.0F).cast(DType::int4).item<int32_t>() == 7);
  CHECK(Tensor::scalar<int64_t>(int64_t{1} << 40).item<bool>());
  CHECK(Tensor::of<float>({-2.9F, NAN, INFINITY, -1e30F}).to_vector<int32_t>() ==
        std::vector<int32_t>{-2, 0, INT32_MAX, INT32_MIN});
  CHECK(Tensor::scalar(0x1p63).item<uint64_t>() == uint64_t{1} << 63);
}

TEST_CASE("every pair of types converts zero and one, over several blocks") {
  std::vector<int32_t> values(1100);
  for (size_t i = 0; i < values.size(); ++i) values[i] = i % 3 == 0 ? 1 : 0;
  constexpr DTypeSet kWithoutZero{DType::complex64, DType::complex128, DType::float8_e8m0fnu};
  for (int from = 1; from <= static_cast<int>(kLastDType); ++from) {
    for (int to = 1; to <= static_cast<int>(kLastDType); ++to) {
      if (kWithoutZero.contains(static_cast<DType>(from)) || kWithoutZero.contains(static_cast<DType>(to))) continue;
      INFO(from, " to ", to);
      CHECK(Tensor::of(values).cast(static_cast<DType>(from)).cast(static_cast<DType>(to)).to_vector<int32_t>() ==
            values);
    }
  }
}

TEST_CASE("strings") {
  using Texts = std::vector<std::string>;
  CHECK(Tensor::of<float>({0.1F, -INFINITY, NAN}).to_vector<std::string>() == Texts{"0.1", "-INF", "NaN"});
  CHECK(Tensor::of(Texts{"1E8", " +inf ", "-.5"}).to_vector<double>() == std::vector<double>{1e8, INFINITY, -0.5});
  CHECK(Tensor::of(Texts{"9007199254740993", "100.5"}).to_vector<int64_t>() ==
        std::vector<int64_t>{9007199254740993, 100});
  CHECK_THROWS_AS(Tensor::of(Texts{"12 monkeys"}).cast(DType::float32), Error);
}

}  // namespace
}  // namespace tinfer
