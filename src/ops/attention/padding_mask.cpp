#include "ops/attention/padding_mask.hpp"

#include "core/error.hpp"

namespace tinfer {
namespace {

void mask_from_bounds(const Tensor& bounds, float filter, Tensor& y) {
  const int64_t batches = y.shape()[0];
  const int64_t keys = y.shape()[-1];
  const bool has_starts = bounds.size() == 2 * batches;
  require(has_starts || bounds.size() == batches || bounds.size() == 3 * batches + 2,
          "the mask has {} elements, expected {}, {} or {}", bounds.size(), batches, 2 * batches, 3 * batches + 2);
  for (int64_t batch = 0; batch < batches; ++batch) {
    const int64_t start = has_starts ? bounds.data<int32_t>()[batches + batch] : 0;
    const int64_t end = bounds.data<int32_t>()[batch];
    float* row = y.data<float>() + batch * keys;
    for (int64_t key = 0; key < keys; ++key) row[key] = key >= start && key < end ? 0 : filter;
  }
}

void mask_from_flags(const Tensor& flags, float filter, Tensor& y) {
  const int64_t queries = y.shape()[2];
  const int64_t keys = y.shape()[3];
  const int64_t width = flags.shape()[-1];
  const int64_t batch_stride = flags.shape()[0] == 1 ? 0 : flags.shape().product(1, flags.rank());
  const int64_t first_query = flags.rank() == 4 ? keys - queries : 0;
  const int64_t step = width == 1 ? 0 : 1;
  for (int64_t row = 0; row < y.shape()[0] * queries; ++row) {
    const int32_t* seen = flags.data<int32_t>() + row / queries * batch_stride + (first_query + row % queries) * width;
    float* added = y.data<float>() + row * keys;
    for (int64_t key = 0; key < keys; ++key) added[key] = seen[key * step] > 0 ? 0 : filter;
  }
}

}  // namespace

void PaddingMask::rules(Rules& r) const {
  const auto [mask, queries, keys, past_keys] = r.inputs<4>(3);
  r.equal(mask.dtype, DType::int32);
  r.equal(queries.rank, 3);
  r.equal(past_keys.rank, 4);
  r.equal(r.output().dtype, DType::float32);
  r.given(mask.rank, keys.rank, [&](int rank, int /*key_rank*/) {
    require(rank >= 1 && rank <= 4, "the mask has rank {}, expected 1 to 4", rank);
    const Dim total = past_keys ? past_keys.shape[2] + keys.shape[-2] : keys.shape[-2];
    r.equal(r.output().shape, {queries.shape[0], 1, rank > 2 ? Dim(queries.shape[1]) : Dim(1), total});
    if (rank > 1) r.broadcasts_to(mask.shape[0], queries.shape[0]);
    if (rank == 2 || rank == 3) r.broadcasts_to(mask.shape[-1], total);
    if (rank == 3) r.equal(mask.shape[1], queries.shape[1]);
    if (rank < 4) return;
    r.equal(mask.shape, {mask.shape[0], 1, mask.shape[3], mask.shape[2]});
    r.at_most(queries.shape[1], total);
    r.at_most(total, mask.shape[3]);
  });
}

void PaddingMask::eval(Context& c) const {
  (c.input(0).rank() == 1 ? mask_from_bounds : mask_from_flags)(c.input(0), filter_, c.output());
}

}  // namespace tinfer
