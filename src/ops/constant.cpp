#include "ops/constant.hpp"

#include <array>

#include "core/convert.hpp"

namespace tinfer {

void SymbolicConstant::eval(Context& c) const {
  Tensor& y = c.output();
  std::array<int64_t, kMaxSymbolicElements> values{};
  for (int64_t index = 0; index < y.size(); ++index) values[index] = c.evaluate(fact_.elements.value()[index]);
  convert(DType::int64, reinterpret_cast<const std::byte*>(values.data()), y.dtype(), y.raw(), y.size());
}

}  // namespace tinfer
