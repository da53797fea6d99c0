#include "ops/spatial/pooled_stem.hpp"

#include "kernels/pooling.hpp"

namespace tinfer {

void PooledStem::rules(Rules& r) const {
  const Term x = r.input(PackedConv::kX);
  const Term y = r.output();
  r.one_of(x.dtype, kTunedImageTypes);
  r.equal(y.dtype, x.dtype);
  pool_.relate_through(r, x, stem_.geometry, y);
  r.equal(x.shape[stem_.geometry.reads_planes ? 1 : -1], stem_.filter.inputs);
  r.equal(y.shape[-1], stem_.filter.outputs);
  stem_.state_parameters(r, r.input(PackedConv::kWeights), r.input(PackedConv::kBias));
}

void PooledStem::compute(Context& c) const {
  const Shape& input = c.input(PackedConv::kX).shape();
  const Shape between = stem_.geometry.output_shape(input);
  const kernels::Window first = stem_.geometry.window(input, stem_.geometry.kernel, between);
  const kernels::Window second = pool_.window(between, pool_.kernel, c.output().shape());
  kernels::pool_convolution(stem_.task_in(first, c),
                            {.window = second,
                             .kind = kernels::Pooling::Kind::max,
                             .channels = stem_.filter.outputs,
                             .output = pixels_of(c.output())},
                            c.pool());
}

}  // namespace tinfer
