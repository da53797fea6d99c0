#include "ops/recurrent/pack_gates.hpp"

#include "kernels/gemm.hpp"

namespace tinfer {

void PackGates::rules(Rules& r) const {
  const auto [weights] = r.inputs<1>();
  const int64_t depth = shape_[2];
  const int64_t size = kernels::packed_size(depth, split_) + kernels::packed_size(depth, shape_[1] - split_);
  r.equal(weights.shape, Dims(shape_.begin(), shape_.end()));
  r.equal(r.output().dtype, DType::float32);
  r.equal(r.output().shape, {shape_[0] * size});
}

void PackGates::compute(Context& c) const {
  const int64_t rows = shape_[1];
  const int64_t depth = shape_[2];
  float* packed = c.output().data<float>();
  for (const auto& [first, count] : {std::pair<int64_t, int64_t>(0, split_), {split_, rows - split_}}) {
    for (int64_t direction = 0; direction < shape_[0]; ++direction) {
      const float* weights = c.input(0).data<float>() + (direction * rows + first) * depth;
      kernels::pack_matrix(
          {.data = weights, .depth = depth, .columns = count, .depth_stride = 1, .column_stride = depth}, packed,
          c.pool());
      packed += kernels::packed_size(depth, count);
    }
  }
}

}  // namespace tinfer
