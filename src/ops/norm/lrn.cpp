#include <algorithm>
#include <cmath>
#include <type_traits>

#include "core/error.hpp"
#include "kernels/response_norm.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

/// Local response normalisation: divides each element by a power of the energy in the channels around it.
class Lrn final : public WideningOp {
 public:
  explicit Lrn(const Attributes& attributes)
      : alpha_(attributes.get<float>("alpha", 1e-4F)),
        beta_(attributes.get<float>("beta", 0.75F)),
        bias_(attributes.get<float>("bias", 1)),
        size_(attributes.get<int64_t>("size")) {
    require(size_ > 0, "the attribute 'size' is {}, expected a positive number", size_);
  }

  std::string_view name() const override { return "LRN"; }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    r.one_of(x.dtype, kFloats);
    r.at_least(x.rank, 2);
    r.alike(r.output(), x);
  }

 private:
  void compute(Context& c) const override {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    const int64_t channels = x.shape()[1];
    const int64_t area = x.shape().product(2, x.rank());
    dispatch_float(x.dtype(), [&]<class T>() {
      c.pool().for_ranges(x.shape()[0] * channels, area * 8, [&](int64_t begin, int64_t end, Scratch&) {
        for (int64_t plane = begin; plane < end; ++plane) {
          const int64_t channel = plane % channels;
          normalize(x.data<T>() + plane * area, y.data<T>() + plane * area, area, std::min(channel, (size_ - 1) / 2),
                    std::min(channels - 1 - channel, size_ / 2));
        }
      });
    });
  }

  template <class T>
  void normalize(const T* x, T* y, int64_t area, int64_t planes_before, int64_t planes_after) const {
    const T scale = alpha_ / static_cast<T>(size_);
    if constexpr (std::is_same_v<T, float>) {
      if (bias_ > 0 && scale >= 0 && beta_ != 0) {
        return kernels::normalize_response({.bias = bias_, .scale = scale, .power = beta_}, x, x - planes_before * area,
                                           planes_before + 1 + planes_after, area, y);
      }
    }
    std::fill_n(y, area, T{0});
    for (const T* near = x - planes_before * area; near <= x + planes_after * area; near += area) {
      for (int64_t i = 0; i < area; ++i) y[i] += near[i] * near[i];
    }
    for (int64_t i = 0; i < area; ++i) y[i] = x[i] / std::pow(bias_ + scale * y[i], T{beta_});
  }

  float alpha_;
  float beta_;
  float bias_;
  int64_t size_;
};

}  // namespace

void register_lrn(Registry& registry) { registry.add<Lrn>("LRN"); }

}  // namespace tinfer
