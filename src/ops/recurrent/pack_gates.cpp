#include "ops/recurrent/pack_gates.hpp"

namespace tinfer {

void PackGates::rules(Rules& r) const {
  const auto [weights] = r.inputs<1>();
  const int64_t size = format_of(split_).size() + format_of(shape_[1] - split_).size();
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
      const kernels::StridedMatrix matrix{
          .data = weights, .depth = depth, .columns = count, .depth_stride = 1, .column_stride = depth};
      format_of(count).pack(packed, c.pool(), [&](int64_t column, int64_t columns, float* to, Scratch&) {
        kernels::pack_matrix(matrix.column_slice(column, columns), to);
      });
      packed += format_of(count).size();
    }
  }
}

}  // namespace tinfer
