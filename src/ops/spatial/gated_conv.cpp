#include "ops/spatial/gated_conv.hpp"

#include "kernels/gated.hpp"

namespace tinfer {

void GatedConv::rules(Rules& r) const {
  conv_.rules(r);
  state_one_pixel_each(r, r.input(kGates), r.input(PackedConv::kX));
}

void GatedConv::compute(Context& c) const {
  const kernels::Window window = conv_.window_in(c);
  kernels::convolve_gated(conv_.task_in(window, c), c.input(kGates).data<float>(), c.pool());
}

}  // namespace tinfer
