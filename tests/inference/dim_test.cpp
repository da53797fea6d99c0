#include "tinfer/op/dim.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "tinfer/error.hpp"

namespace tinfer {
namespace {

constexpr int64_t kInt64Max = std::numeric_limits<int64_t>::max();
constexpr int64_t kInt64Min = std::numeric_limits<int64_t>::min();

struct Sizes {
  const Dim n{Symbol{.id = 0, .name = "N"}};
  const Dim h{Symbol{.id = 1, .name = "H"}};
  const Dim w{Symbol{.id = 2, .name = "W"}};
  const Dim p{Symbol{.id = 3, .name = "P", .range = {1, kMaxSymbolValue}}};
  const Dim q{Symbol{.id = 4, .name = "Q", .range = {1, 6}}};
};

/// Builds random expressions, and beside each its value at some points by plain integer arithmetic.
class ExpressionSampler : Sizes {
 public:
  static constexpr int kPoints = 12;

  struct Sample {
    Dim dim;
    std::array<int64_t, kPoints> values;
  };

  explicit ExpressionSampler(int seed) : random_(seed) {
    for (int i = 0; i < kPoints; ++i) {
      const int64_t most = i % 2 == 0 ? 3 : 40;
      points[i] = {pick(0, most), pick(0, most), pick(0, most), pick(1, most), pick(1, 6)};
    }
  }

  Sample sample(int depth) {
    if (depth == 0) return pick(0, 3) == 0 ? number(pick(-8, 8)) : symbol(pick(0, 4));
    const Sample a = sample(depth - 1);
    const int64_t kind = pick(0, 7);
    const Sample b = kind < 5 ? sample(pick(0, depth - 1)) : divisor();
    Sample result{.dim = symbolic(kind, a.dim, b.dim)};
    for (int i = 0; i < kPoints; ++i) result.values[i] = numeric(kind, a.values[i], b.values[i]);
    return result;
  }

  std::array<std::array<int64_t, 5>, kPoints> points;

 private:
  static Dim symbolic(int64_t kind, const Dim& a, const Dim& b) {
    if (kind < 3) return kind == 0 ? a + b : kind == 1 ? a - b : a * b;
    if (kind < 5) return kind == 3 ? min(a, b) : max(a, b);
    return kind == 5 ? floor_div(a, b) : kind == 6 ? ceil_div(a, b) : a % b;
  }

  static int64_t numeric(int64_t kind, int64_t a, int64_t b) {
    if (kind < 3) return kind == 0 ? a + b : kind == 1 ? a - b : a * b;
    if (kind < 5) return kind == 3 ? std::min(a, b) : std::max(a, b);
    const double ratio = static_cast<double>(a) / b;
    return std::llround(kind == 5 ? std::floor(ratio) : kind == 6 ? std::ceil(ratio) : a - b * std::floor(ratio));
  }

  int64_t pick(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  Sample divisor() { return pick(0, 3) == 0 ? symbol(pick(3, 4)) : number(pick(1, 8) * (pick(0, 5) == 0 ? -1 : 1)); }

  static Sample number(int64_t value) {
    Sample result{.dim = value};
    result.values.fill(value);
    return result;
  }

  Sample symbol(int64_t id) const {
    Sample result{.dim = std::array{n, h, w, p, q}[id]};
    for (int i = 0; i < kPoints; ++i) result.values[i] = points[i][id];
    return result;
  }

  std::mt19937 random_;
};

}  // namespace

TEST_CASE_FIXTURE(Sizes, "expressions simplify to one readable form") {
  const auto convolved = [](Dim size, int times) {
    for (int i = 0; i < times; ++i) size = floor_div(size + 2 - 3, 2) + 1;
    return size;
  };
  const std::vector<std::pair<Dim, std::string>> cases{
      {convolved(h, 1), "(H+1)//2"},
      {convolved(h, 5), "(H+31)//32"},
      {w * h * 3 * n, "3*N*H*W"},
      {(h + 1) * (h - 1), "H*H-1"},
      {512 - h, "512-H"},
      {-floor_div(h, 2), "-(H//2)"},
      {floor_div(h, 2) * 2, "2*(H//2)"},
      {floor_div(4 * h + 6, 8), "(H+1)//2"},
      {floor_div(8 * n + h, 4), "2*N+H//4"},
      {ceil_div(h, 4), "(H+3)//4"},
      {floor_div(n * h * 6, n * 6), "H"},
      {floor_div(n * h * 6, n * 4), "(3*H)//2"},
      {floor_div(n * h * 2, n * w * 4), "H//(2*W)"},
      {floor_div(n * (h + 1) * (w + 2), w + 2), "N*(H+1)"},
      {3 * n * (h - 2) * (w - 2), "3*N*(H-2)*(W-2)"},
      {(2 * h + 1) * (5 - w), "(2*H+1)*(5-W)"},
      {n * h + w, "N*H+W"},
      {h + min(h, 1) - min(h + min(h, 1), 1), "H"},
      {min(h + w, 1), "min(H+W,1)"},
      {floor_div(h % 4, 4), "0"},
      {floor_div(h, 0), "0"},
      {floor_div(h + h % 2, 2), "(H+1)//2"},
      {floor_div(h, 4) - floor_div(h + 4, 8), "H//8"},
      {floor_div(h + 1, 6) + floor_div(h + 4, 6), "(H+1)//3"},
      {broadcast(h + min(h, 1) - min(h + min(h, 1), 1), h), "H"},
      {h % 32, "H%32"},
      {h % w + 1, "H%W+1"},
      {(h * 64) % 32, "0"},
      {(7 - h % 7) % 7 + h, "7*((H+6)//7)"},
      {min(floor_div(h, 2), h), "H//2"},
      {min(n * floor_div(h + 1, 2), n * h), "N*((H+1)//2)"},
      {min(p * h, h), "H"},
      {min(h, kInt64Max), "H"},
      {min(n * h * w, kInt64Max), "N*H*W"},
      {max(h + kInt64Min, 0), "0"},
      {max(n, 0), "N"},
      {min(min(512, h), 1024), "min(H,512)"},
      {max(h - min(h, 5), 0), "H-min(H,5)"},
      {broadcast(p, q), "max(P,Q)"},
      {broadcast(h, n), "max(N,H)*min(N,H,1)"},
      {broadcast(min(h, 512), h), "H"},
      {broadcast(h, 2 * w), "2*W"},
      {broadcast(h, 5), "5"},
      {broadcast(Dim(), 5), "5"},
      {broadcast(1, h), "H"},
      {h + Dim(), "?"},
      {Dim(kInt64Max) + 1, "?"},
      {floor_div(Dim(kInt64Min), -1), "?"},
  };
  for (const auto& [dim, text] : cases) CHECK(to_string(dim) == text);
}

TEST_CASE_FIXTURE(Sizes, "broadcasting is idempotent, commutative, associative and right at 0 and 1") {
  const Dims sizes{1, n, h, p, 2 * w, floor_div(h, 2), min(h, 512)};
  for (const Dim& a : sizes) {
    for (const Dim& b : sizes) {
      const Dim both = broadcast(a, b);
      CHECK(both == broadcast(b, a));
      CHECK(both == broadcast(both, a));
      for (const Dim& c : sizes) CHECK(broadcast(both, c) == broadcast(a, broadcast(b, c)));
      for (int64_t i = 0; i < 81; ++i) {
        const std::array point{i % 3, i / 3 % 3, i / 9 % 3, i / 27 + 1};
        const int64_t x = a.evaluate(point);
        const int64_t y = b.evaluate(point);
        if (x == y || x == 1 || y == 1) REQUIRE(both.evaluate(point) == (x == 1 ? y : x));
      }
    }
  }
}

TEST_CASE_FIXTURE(Sizes, "comparisons are decided only when they hold for all sizes") {
  CHECK(decide_equal(floor_div(h, 2) + floor_div(h + 1, 2), h) == true);
  CHECK(decide_equal(2 * h, 2 * w + 1) == false);
  CHECK(decide_equal(n * h, -1) == false);
  CHECK(decide_equal(h, 1) == std::nullopt);
  CHECK(decide_equal(Dim(), Dim()) == std::nullopt);
  CHECK(decide_at_most(h % 8, 7) == true);
  CHECK(decide_at_most(h + p, h) == false);
  CHECK(decide_at_most(h, w) == std::nullopt);
}

TEST_CASE_FIXTURE(Sizes, "linear equations are solved") {
  CHECK((2 * h - 4 * w - 6).solve_for(*h.as_symbol()) == 2 * w + 3);
  CHECK((p * h - 6 * p).solve_for(*h.as_symbol()).is(6));
  CHECK_FALSE((n * h - 6 * n).solve_for(*h.as_symbol()).known());
  CHECK_FALSE((n * h - 6 * n).solve_for(*n.as_symbol()).known());
  CHECK_FALSE((2 * h - w).solve_for(*h.as_symbol()).known());
  CHECK_FALSE((h - floor_div(h, 2)).solve_for(*h.as_symbol()).known());
  CHECK_FALSE((w - 1).solve_for(*h.as_symbol()).known());
}

TEST_CASE_FIXTURE(Sizes, "expressions cannot overflow or grow without end") {
  const std::array<int64_t, 3> large{kMaxSymbolValue, kMaxSymbolValue, kMaxSymbolValue};
  CHECK_THROWS_AS((n * h * w).evaluate(large), Error);
  Dim power = n + h + w;
  for (int i = 0; i < 40; ++i) power = power * power;
  CHECK_FALSE(power.known());
}

TEST_CASE("simplification keeps the value, and bounds and decisions hold") {
  for (int seed = 0; seed < 2000; ++seed) {
    ExpressionSampler sampler(seed);
    const auto a = sampler.sample(1 + seed % 4);
    const auto b = sampler.sample(seed % 3);
    INFO("seed ", seed, ": ", to_string(a.dim), " and ", to_string(b.dim));
    REQUIRE(a.dim.known());
    const Range range = a.dim.range();
    const std::optional<bool> at_most = decide_at_most(a.dim, b.dim);
    const std::optional<bool> equal = decide_equal(a.dim, b.dim);
    for (int i = 0; i < ExpressionSampler::kPoints; ++i) {
      const int64_t value = a.values[i];
      REQUIRE(a.dim.evaluate(sampler.points[i]) == value);
      REQUIRE((range.low <= value && value <= range.high));
      REQUIRE(at_most != (value > b.values[i]));
      REQUIRE(equal != (value != b.values[i]));
    }
    const Dims point(sampler.points[0].begin(), sampler.points[0].end());
    REQUIRE(a.dim.substitute([&](const Symbol& symbol) { return &point[symbol.id]; }).is(a.values[0]));
  }
}

}  // namespace tinfer
