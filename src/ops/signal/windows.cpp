// The weights that signal processing builds from a few numbers: windows, and the mel filter bank.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

DType read_weights_dtype(const Attributes& attributes) {
  const auto dtype = attributes.get<DType>("output_datatype", DType::float32);
  require(kNumbers.contains(dtype), "the attribute 'output_datatype' is {}, expected a type of number", dtype);
  return dtype;
}

/// `terms[0] + terms[1] * cos(angle) + terms[2] * cos(2 * angle)`, over one turn.
class CosineWindow final : public Op {
 public:
  using Terms = std::array<double, 3>;

  CosineWindow(std::string_view name, Terms terms, const Attributes& attributes)
      : name_(name),
        terms_(terms),
        periodic_(attributes.get<bool>("periodic", true)),
        dtype_(read_weights_dtype(attributes)) {}

  std::string_view name() const override { return name_; }

  void rules(Rules& r) const override {
    const auto [size] = r.inputs<1>();
    const Term y = r.output();
    expect_one_integer(r, size);
    r.equal(y.dtype, dtype_);
    r.equal(y.rank, 1);
    r.given(size.elements(), [&](const Dims& sizes) {
      r.at_most(0, sizes[0]);
      r.equal(y.shape[0], sizes[0]);
    });
  }

  void eval(Context& c) const override {
    Tensor& y = c.output();
    Tensor window(DType::float64, y.shape());
    const auto period = static_cast<double>(periodic_ ? y.size() : std::max<int64_t>(y.size() - 1, 1));
    for (int64_t i = 0; i < y.size(); ++i) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(i) / period;
      window.data<double>()[i] = terms_[0] + terms_[1] * std::cos(angle) + terms_[2] * std::cos(2 * angle);
    }
    y.assign(window.cast(dtype_));
  }

 private:
  std::string_view name_;
  Terms terms_;
  bool periodic_;
  DType dtype_;
};

/// Inputs: the number of bands, the length of the DFT, the sample rate, and the lowest and the highest frequency.
/// Each column of the output is a triangle over the DFT's bins.
class MelWeightMatrix final : public Op {
 public:
  explicit MelWeightMatrix(const Attributes& attributes) : dtype_(read_weights_dtype(attributes)) {}

  std::string_view name() const override { return "MelWeightMatrix"; }

  void rules(Rules& r) const override {
    const auto [bands, length, rate, low, high] = r.inputs<5>();
    const Term y = r.output();
    for (const Term& term : {bands, length, rate}) {
      expect_one_integer(r, term);
    }
    for (const Term& term : {low, high}) {
      r.one_of(term.dtype, kFloats);
      expect_one_element(r, term);
    }
    r.equal(y.dtype, dtype_);
    r.equal(y.rank, 2);
    r.given(bands.elements(), length.elements(), [&](const Dims& counts, const Dims& lengths) {
      r.at_most(0, counts[0]);
      r.at_most(0, lengths[0]);
      r.equal(y.shape, {floor_div(lengths[0], Dim(2)) + 1, counts[0]});
    });
  }

  void eval(Context& c) const override {
    Tensor& y = c.output();
    const int64_t bands = y.shape()[1];
    const auto low = c.input(3).item<double>();
    const auto high = c.input(4).item<double>();
    const auto rate = c.input(2).item<double>();
    require(rate > 0 && low >= 0 && low <= high, "the frequencies from {} to {} at a rate of {} make no sense", low,
            high, rate);
    // The corners are evenly spaced in mels, which are proportional to log(1 + hertz / 700).
    const double start = std::log1p(low / 700);
    const double step = (std::log1p(high / 700) - start) / static_cast<double>(bands + 2);
    const auto corner = [&](int64_t index) {
      const double hertz = index == 0 ? low : 700 * std::expm1(start + static_cast<double>(index) * step);
      const double bin = (c.input(1).item<double>() + 1) * hertz / rate;
      require(bin < static_cast<double>(y.shape()[0] + 1), "{} Hz is above half the sample rate of {}", high, rate);
      return static_cast<int64_t>(bin);
    };

    Tensor weights = Tensor::zeros(DType::float64, y.shape());
    for (int64_t band = 0; band < bands; ++band) {
      const int64_t left = corner(band);
      const int64_t peak = corner(band + 1);
      const int64_t right = corner(band + 2);
      for (int64_t bin = left; bin <= std::min(right, y.shape()[0] - 1); ++bin) {
        const int64_t foot = bin < peak ? left : right;
        weights.data<double>()[bin * bands + band] =
            bin == peak ? 1 : std::abs(static_cast<double>(bin - foot) / static_cast<double>(peak - foot));
      }
    }
    y.assign(weights.cast(dtype_));
  }

 private:
  DType dtype_;
};

constexpr std::pair<std::string_view, CosineWindow::Terms> kCosineWindows[] = {
    {"HannWindow", {0.5, -0.5, 0}},
    {"HammingWindow", {25.0 / 46, -21.0 / 46, 0}},
    {"BlackmanWindow", {0.42, -0.5, 0.08}},
};

}  // namespace

void register_windows(Registry& registry) {
  for (const auto& [name, terms] : kCosineWindows) registry.add<CosineWindow>(name, name, terms);
  registry.add<MelWeightMatrix>("MelWeightMatrix");
}

}  // namespace tinfer
