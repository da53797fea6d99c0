#include "kernels/curves.hpp"

#include <cmath>
#include <numbers>

namespace tinfer::kernels {
namespace {

/// The curve of `x * gate(x)`, where `gate(x) + gate(-x)` is one. It is exact at the ends and the middle of each piece.
Curve fit_curve(double scale, double (*gate)(double)) {
  const auto start = [&](int piece) { return (std::ldexp(4 + piece % 4, piece / 4 - 2) - 1) / scale; };
  const auto excess = [&](double t) { return -t * gate(-t); };
  constexpr int kLast = Curve::kPieces - 1;
  Curve curve{.coefficients = {}, .scale = static_cast<float>(scale), .limit = static_cast<float>(start(kLast) + 0.1)};
  for (int piece = 0; piece < kLast; ++piece) {
    const double low = start(piece);
    const double high = start(piece + 1);
    const double middle = (low + high) / 2;
    const double slope = (excess(middle) - excess(low)) / (middle - low);
    const double bend = ((excess(high) - excess(middle)) / (high - middle) - slope) / (high - low);
    // The low bits of the exponent of 1.0 are ones, so the first octave comes last.
    const int slot = (piece + 12) % Curve::kPieces;
    curve.coefficients[0][slot] = static_cast<float>(excess(low) - slope * low + bend * low * middle);
    curve.coefficients[1][slot] = static_cast<float>(slope - bend * (low + middle));
    curve.coefficients[2][slot] = static_cast<float>(bend);
  }
  return curve;
}

double logistic_gate(double x) { return 1 / (1 + std::exp(-x)); }
double normal_gate(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }
double tanh_gate(double x) { return logistic_gate(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x)); }

}  // namespace

const Curve* curve_of(const Activation& activation) {
  static const Curve kCurves[] = {fit_curve(1, logistic_gate), fit_curve(3, normal_gate), fit_curve(3, tanh_gate)};
  switch (activation.kind) {
    case Activation::Kind::silu: return &kCurves[0];
    case Activation::Kind::gelu: return &kCurves[1];
    case Activation::Kind::gelu_tanh: return &kCurves[2];
    default: return nullptr;
  }
}

}  // namespace tinfer::kernels
