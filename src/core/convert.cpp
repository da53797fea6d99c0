#include "core/convert.hpp"

#include <algorithm>

#include "core/dtypes.hpp"

namespace tinfer {

void convert(DType from, const std::byte* source, DType to, std::byte* target, int64_t count, const ConvertOptions&) {
  dispatch<float, double, int32_t, int64_t, bool>(from, [&]<class From>() {
    dispatch<float, double, int32_t, int64_t, bool>(
        to, [&]<class To>() { std::copy_n(reinterpret_cast<const From*>(source), count, reinterpret_cast<To*>(target)); });
  });
}

}  // namespace tinfer
