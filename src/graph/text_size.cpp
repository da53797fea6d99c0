#include "graph/text_size.hpp"

#include <algorithm>

#include "core/limits.hpp"

namespace tinfer {

uint64_t text_bytes(const Tensor& tensor) {
  if (tensor.dtype() != DType::string) return 0;
  uint64_t total = 0;
  for (const std::string& text : tensor.values<std::string>()) total += text.size();
  return total;
}

uint64_t expected_text_bytes(std::span<const Value> values, std::span<const ValueId> inputs, int64_t count) {
  double most = 0;
  double given = 0;
  for (const ValueId id : inputs) {
    if (id == kNoValue || !values[id].is_tensor()) continue;
    const Tensor& input = values[id].tensor();
    if (input.size() == 0 || input.size() > count) continue;
    const auto bytes = static_cast<double>(text_bytes(input));
    given += bytes;
    most = std::max(most, bytes / input.size() * count);
  }
  return static_cast<uint64_t>(std::min(std::max(given, most), 0x1p62));
}

void check_room_for_text(uint64_t bytes) {
  constexpr uint64_t kWorthAsking = 1 << 20;
  check_limit(&Limits::tensor_bytes, bytes, "its strings would take about {} bytes");
  const MemoryCharge trial(bytes);
  if (bytes >= kWorthAsking) check_resident_memory(bytes);
}

}  // namespace tinfer
