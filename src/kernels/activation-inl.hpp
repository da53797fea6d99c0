// Activations of vectors in registers.
#if defined(TINFER_KERNELS_ACTIVATION_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TINFER_KERNELS_ACTIVATION_INL_HPP
#undef TINFER_KERNELS_ACTIVATION_INL_HPP
#else
#define TINFER_KERNELS_ACTIVATION_INL_HPP
#endif

#include "kernels/activation.hpp"
#include "kernels/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

/// One kind of activation, as a function of a vector.
template <Activation::Kind kKind>
struct VectorActivation {
  float alpha;
  float beta;

  template <class V>
  HWY_INLINE V operator()(V x) const {
    using Kind = Activation::Kind;
    if constexpr (kKind == Kind::none) return x;
    if constexpr (kKind == Kind::clip) return clamp(x, alpha, beta);
    if constexpr (kKind == Kind::leaky_relu) return hn::IfThenElse(hn::Lt(x, splat<V>(0)), x * splat<V>(alpha), x);
    if constexpr (kKind == Kind::hard_sigmoid) return clamp(polynomial(x, beta, alpha), 0, 1);
    if constexpr (kKind == Kind::hard_swish) return hn::Mul(x, clamp(polynomial(x, beta, alpha), 0, 1));
    if constexpr (kKind == Kind::sigmoid) return sigmoid(x);
    if constexpr (kKind == Kind::silu) return silu(x);
    if constexpr (kKind == Kind::tanh) return tanh(x);
    if constexpr (kKind == Kind::gelu) return gelu(x);
    if constexpr (kKind == Kind::gelu_tanh) return gelu_tanh(x);
  }
};

/// Calls `body(f)`, where `f(vector)` is the activation, so that the choice is made outside the body's loops:
///     with_activation(activation, [&](auto f) HWY_ATTR { for (...) hn::StoreU(f(sum), d, y); });
/// The body is compiled once for each kind. A large kernel does better to clip in registers, and to leave the other
/// kinds to `activate_rows` while its tile is in the cache.
template <class Body>
HWY_INLINE void with_activation(const Activation& activation, const Body& body) {
  using Kind = Activation::Kind;
  const auto [kind, alpha, beta] = activation;
  switch (kind) {
    case Kind::none: return body(VectorActivation<Kind::none>{alpha, beta});
    case Kind::clip: return body(VectorActivation<Kind::clip>{alpha, beta});
    case Kind::leaky_relu: return body(VectorActivation<Kind::leaky_relu>{alpha, beta});
    case Kind::hard_sigmoid: return body(VectorActivation<Kind::hard_sigmoid>{alpha, beta});
    case Kind::hard_swish: return body(VectorActivation<Kind::hard_swish>{alpha, beta});
    case Kind::sigmoid: return body(VectorActivation<Kind::sigmoid>{alpha, beta});
    case Kind::silu: return body(VectorActivation<Kind::silu>{alpha, beta});
    case Kind::tanh: return body(VectorActivation<Kind::tanh>{alpha, beta});
    case Kind::gelu: return body(VectorActivation<Kind::gelu>{alpha, beta});
    case Kind::gelu_tanh: return body(VectorActivation<Kind::gelu_tanh>{alpha, beta});
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
