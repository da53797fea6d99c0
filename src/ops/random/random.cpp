// The operators that draw samples.
#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/convert.hpp"
#include "core/error.hpp"
#include "ops/families.hpp"
#include "ops/random/generator.hpp"

namespace tinfer {

// Marsaglia's polar method, which gives two at a time.
double RandomGenerator::normal() {
  if (const auto spare = std::exchange(spare_normal_, std::nullopt)) return *spare;
  while (true) {
    const double x = 2 * uniform() - 1;
    const double y = 2 * uniform() - 1;
    const double square = x * x + y * y;
    if (square >= 1 || square == 0) continue;
    const double factor = std::sqrt(-2 * std::log(square) / square);
    spare_normal_ = factor * x;
    return factor * y;
  }
}

namespace {

class RandomOp : public Op {
 public:
  explicit RandomOp(const Attributes& attributes) : dtype_(attributes.find<DType>("dtype")) {
    const auto seed = attributes.find<float>("seed");
    if (!seed) return;
    const bool is_whole = *seed >= 0 && *seed < 0x1p32f && *seed == std::trunc(*seed);
    seed_ = is_whole ? static_cast<uint32_t>(*seed) : std::bit_cast<uint32_t>(*seed);
  }

  bool is_pure() const final { return seed_.has_value(); }

 protected:
  void state_like_input(Rules& r) const {
    const auto [x] = r.inputs<1>();
    r.equal(r.output().shape, x.shape);
    dtype_ ? r.equal(r.output().dtype, *dtype_) : r.equal(r.output().dtype, x.dtype);
  }

  /// Fills `y`, of any dtype, with `draw(generator, index)`.
  template <class Draw>
  void fill(Tensor& y, const Draw& draw) const {
    constexpr int64_t kBatch = 512;
    RandomGenerator generator(seed_);
    double samples[kBatch];
    for (int64_t first = 0; first < y.size(); first += kBatch) {
      const int64_t count = std::min(kBatch, y.size() - first);
      for (int64_t i = 0; i < count; ++i) samples[i] = draw(generator, first + i);
      convert(DType::float64, reinterpret_cast<const std::byte*>(samples), y.dtype(),
              y.raw() + first * size_of(y.dtype()), count);
    }
  }

  std::optional<DType> dtype_;

 private:
  std::optional<uint32_t> seed_;
};

/// RandomNormal and RandomUniform, and their forms that take the shape of an input.
class RandomTensor final : public RandomOp {
 public:
  RandomTensor(std::string_view name, const Attributes& attributes)
      : RandomOp(attributes),
        name_(name),
        normal_(name.starts_with("RandomNormal")),
        offset_(attributes.get<float>(normal_ ? "mean" : "low", 0)),
        scale_(normal_ ? attributes.get<float>("scale", 1) : attributes.get<float>("high", 1) - offset_) {
    if (!name.ends_with("Like")) shape_ = attributes.get<Ints>("shape");
  }

  std::string_view name() const override { return name_; }

  void rules(Rules& r) const override {
    const Term y = r.output();
    if (shape_) {
      r.inputs<0>();
      r.equal(y.dtype, dtype_.value_or(DType::float32));
      r.equal(y.shape, Dims(shape_->begin(), shape_->end()));
    } else {
      state_like_input(r);
    }
    r.one_of(y.dtype, kFloats);
  }

  void eval(Context& c) const override {
    Tensor& y = c.output();
    if (normal_) return fill(y, [&](RandomGenerator& random, int64_t) { return offset_ + scale_ * random.normal(); });
    // With no more digits than the dtype has, a sample below 1 is not rounded up to it.
    const double steps = steps_below_one(y.dtype());
    fill(y, [&](RandomGenerator& random, int64_t) {
      return offset_ + scale_ / steps * static_cast<double>(static_cast<int64_t>(random.uniform() * steps));
    });
  }

 private:
  static double steps_below_one(DType dtype) {
    if (kHalfFloats.contains(dtype)) return dtype == DType::float16 ? 0x1p11 : 0x1p8;
    return dtype == DType::float32 ? 0x1p24 : 0x1p53;
  }

  std::string_view name_;
  bool normal_;
  double offset_;
  double scale_;
  std::optional<Ints> shape_;
};

class Bernoulli final : public RandomOp {
 public:
  using RandomOp::RandomOp;

  std::string_view name() const override { return "Bernoulli"; }

  void rules(Rules& r) const override {
    state_like_input(r);
    r.one_of(r.input(0).dtype, kFloats);
    r.one_of(r.output().dtype, kNumbers | kBool);
  }

  void eval(Context& c) const override {
    const Tensor chances = c.input(0).cast(DType::float64);
    fill(c.output(),
         [p = chances.data<double>()](RandomGenerator& random, int64_t i) { return random.uniform() < p[i]; });
  }
};

/// Draws classes from each row of logits.
class Multinomial final : public RandomOp {
 public:
  explicit Multinomial(const Attributes& attributes)
      : RandomOp(attributes), samples_(attributes.get<int64_t>("sample_size", 1)) {}

  std::string_view name() const override { return "Multinomial"; }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    const Term y = r.output();
    r.one_of(x.dtype, kFloats);
    r.equal(x.rank, 2);
    r.at_most(1, x.shape[1]);
    r.equal(y.dtype, dtype_.value_or(DType::int32));
    r.one_of(y.dtype, kIndices);
    r.equal(y.shape, {x.shape[0], samples_});
  }

  void eval(Context& c) const override {
    const Tensor logits = c.input(0).cast(DType::float64);
    const int64_t classes = logits.shape()[1];
    std::vector<double> sums(classes);
    fill(c.output(), [&](RandomGenerator& random, int64_t index) {
      if (index % samples_ == 0) accumulate(logits.values<double>().subspan(index / samples_ * classes, classes), sums);
      const auto drawn = std::upper_bound(sums.begin(), sums.end() - 1, random.uniform() * sums.back());
      return static_cast<double>(drawn - sums.begin());
    });
  }

 private:
  static void accumulate(std::span<const double> logits, std::vector<double>& sums) {
    const double largest = std::ranges::max(logits);
    double sum = 0;
    for (size_t i = 0; i < logits.size(); ++i) sums[i] = sum += std::exp(logits[i] - largest);
    require(sum > 0, "a row of logits has a NaN or a positive infinity, or nothing finite");
  }

  int64_t samples_;
};

}  // namespace

void register_random(Registry& registry) {
  for (const std::string_view name : {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}) {
    registry.add<RandomTensor>(name, name);
  }
  registry.add<Bernoulli>("Bernoulli");
  registry.add<Multinomial>("Multinomial");
}

}  // namespace tinfer
