#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "kernels/code_arithmetic.hpp"
#include "kernels/code_images.hpp"
#include "kernels/code_lookup.hpp"
#include "targets.hpp"

namespace tinfer::kernels {
namespace {

using Codes = std::vector<uint8_t>;

Codes seeded_codes(int64_t count, unsigned seed) {
  std::mt19937 generator(seed);
  Codes codes(count);
  for (uint8_t& code : codes) code = static_cast<uint8_t>(generator());
  return codes;
}

int value_of_code(uint8_t code, bool is_signed) { return is_signed ? static_cast<int8_t>(code) : code; }

TEST_CASE("a table maps rows of codes, and leaves the gaps between them") {
  constexpr int64_t kRows = 9;
  CodeTable table;
  std::ranges::copy(seeded_codes(256, 1), table.begin());
  for (const int64_t width : {0, 5, 32, 45, 64, 333}) {
    const Codes x = seeded_codes(kRows * width, 2);
    Codes expected(kRows * (width + 3));
    for (int64_t i = 0; i < kRows * width; ++i) expected[i + i / width * 3] = table[x[i]];
    for_each_target([&] {
      Codes y(expected.size());
      look_up(table, x.data(), kRows, width, y.data(), width + 3);
      CHECK(y == expected);
    });
  }
}

TEST_CASE("combined codes round ties to even and saturate") {
  constexpr int64_t kCount = 203;
  const Codes x = seeded_codes(kCount, 1);
  const Codes other = seeded_codes(kCount, 2);
  std::vector<float> factors(kCount);
  for (int64_t i = 0; i < kCount; ++i) factors[i] = static_cast<float>(i % 13 - 4) / 4;
  constexpr float kTerm = 0.75f;
  for (const bool is_signed : {false, true}) {
    for (const bool has_other : {false, true}) {
      const CodeCombination combination{
          .x = {.data = x.data(), .is_signed = is_signed, .zero = 7},
          .other = {.data = has_other ? other.data() : nullptr, .is_signed = !is_signed, .zero = 20},
          .factors = {.data = factors.data(), .varies = true},
          .terms = {.data = &kTerm, .varies = false},
          .least = -60,
          .zero = 40,
          .range = is_signed ? CodeRange{-128, 127} : CodeRange{0, 255}};
      Codes expected(kCount);
      for (int64_t i = 0; i < kCount; ++i) {
        const double term = double{kTerm} * (has_other ? value_of_code(other[i], !is_signed) - 20 : 1);
        const double sum = std::max(-60.0, (value_of_code(x[i], is_signed) - 7) * double{factors[i]} + term);
        expected[i] = std::clamp(static_cast<int>(std::rint(sum)) + 40, combination.range.low, combination.range.high);
      }
      for_each_target([&] {
        Codes y(kCount);
        combine_codes(combination, 0, kCount, y.data());
        CHECK(y == expected);
      });
    }
  }
}

TEST_CASE("the maximum of codes passes over the padding") {
  constexpr WindowAxis kAxis{.input = 7, .output = 4, .kernel = 3, .stride = 2, .pad_before = 1, .pad_after = 1};
  const Window window{.rank = 2, .axes = {kAxis, kAxis}};
  ThreadPool pool;
  for (const bool is_signed : {false, true}) {
    for (const int64_t channels : {3, 70}) {
      const Codes x = seeded_codes(window.input_pixels() * channels, 1);
      Codes expected(window.output_pixels() * channels);
      for (int64_t i = 0; i < std::ssize(expected); ++i) {
        int most = -128;
        for (int tap = 0; tap < 9; ++tap) {
          const int64_t row = kAxis.source(i / channels / 4, tap / 3);
          const int64_t column = kAxis.source(i / channels % 4, tap % 3);
          if (!kAxis.contains(row) || !kAxis.contains(column)) continue;
          most = std::max(most, value_of_code(x[(row * 7 + column) * channels + i % channels], is_signed));
        }
        expected[i] = most;
      }
      for_each_target([&] {
        Codes y(expected.size());
        maximize_codes(window, {.data = x.data(), .stride = channels}, is_signed, y.data(), pool);
        CHECK(y == expected);
      });
    }
  }
}

TEST_CASE("channels of codes are selected from several images") {
  constexpr int64_t kPixels = 19;
  ThreadPool pool;
  for (const int64_t width : {5, 16, 37}) {
    const Codes x[] = {seeded_codes(kPixels * width, 1), seeded_codes(kPixels * width, 2)};
    const Pixels<const uint8_t> images[] = {{x[0].data(), width}, {x[1].data(), width}};
    std::vector<ChannelSource> sources;
    for (const uint8_t code : seeded_codes(width + 9, 3)) sources.push_back({code % 2, code / 2 % width});
    Codes expected;
    for (int64_t pixel = 0; pixel < kPixels; ++pixel) {
      for (const auto& [image, channel] : sources) expected.push_back(images[image][pixel][channel]);
    }
    for_each_target([&] {
      Codes y(expected.size());
      select_code_channels(images, sources, kPixels, y.data(), pool);
      CHECK(y == expected);
    });
  }
}

}  // namespace
}  // namespace tinfer::kernels
