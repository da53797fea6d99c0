#include "tinfer/shape.hpp"

#include "core/error.hpp"

namespace tinfer {

void Shape::push_back(int64_t dim) {
  if (rank_ == kMaxRank) fail(ErrorCode::limit, "a tensor may have at most {} axes", kMaxRank);
  dims_[rank_++] = dim;
}

std::string to_string(const Shape& shape) { return "[" + join(shape, ",") + "]"; }

}  // namespace tinfer
