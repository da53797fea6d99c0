#include "ops/ml/key_index.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/error.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer {
namespace {

/// Strings as they are, and numbers as integers that are equal if the numbers are.
Tensor comparable_keys(const Tensor& keys) {
  if (!kFloats.contains(keys.dtype())) return keys.dtype() == DType::string ? keys : keys.cast(DType::int64);
  const Tensor numbers = keys.cast(DType::float64);
  Tensor bits(DType::int64, keys.shape());
  std::ranges::transform(numbers.values<double>(), bits.data<int64_t>(), [](double number) {
    return std::isnan(number) ? -1 : std::bit_cast<int64_t>(number + 0.0);  // The sum has no negative zero.
  });
  return bits;
}

/// The slot that has the key, or the free one where it belongs. The number of slots is a power of two.
template <class T>
size_t slot_of(const T& key, std::span<const T> keys, std::span<const uint32_t> slots) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const uint64_t mask = slots.size() - 1;
  size_t slot = std::hash<T>()(key) * kGoldenRatio >> std::countl_zero(mask);
  while (slots[slot] != keys.size() && keys[slots[slot]] != key) slot = (slot + 1) & mask;
  return slot;
}

}  // namespace

KeyIndex::KeyIndex(const Tensor& keys)
    : keys_(keys),
      comparable_(comparable_keys(keys)),
      slots_(std::bit_ceil(4 * static_cast<size_t>(size()) + 2), size()) {
  if (size() > INT32_MAX) fail(ErrorCode::limit, "there are over {} keys", INT32_MAX);
  dispatch<int64_t, std::string>(comparable_.dtype(), [&]<class T>() {
    const std::span<const T> all = comparable_.values<T>();
    for (int64_t index = 0; index < size(); ++index) slots_[slot_of(all[index], all, slots_)] = index;
  });
}

std::vector<uint32_t> KeyIndex::find(const Tensor& x, ThreadPool& pool) const {
  constexpr int64_t kCost = 16;
  require((x.dtype() == DType::string) == (keys_.dtype() == DType::string), "cannot look up {} among keys of {}",
          x.dtype(), keys_.dtype());
  const Tensor wanted = comparable_keys(x.cast(keys_.dtype()));
  std::vector<uint32_t> positions(x.size());
  dispatch<int64_t, std::string>(wanted.dtype(), [&]<class T>() {
    pool.for_ranges(x.size(), kCost, [&](int64_t begin, int64_t end, Scratch&) {
      const std::span<const T> all = comparable_.values<T>();
      const std::span<const uint32_t> slots = slots_;
      std::transform(wanted.data<T>() + begin, wanted.data<T>() + end, positions.data() + begin,
                     [&](const T& key) { return slots[slot_of(key, all, slots)]; });
    });
  });
  return positions;
}

Tensor strings_or_ints(const Attributes& attributes, std::string_view strings, std::string_view ints) {
  const auto texts = attributes.get<Strings>(strings, {});
  const auto numbers = attributes.get<Ints>(ints, {});
  require(texts.empty() != numbers.empty(), "expected exactly one of the attributes '{}' and '{}'", strings, ints);
  return texts.empty() ? Tensor::of(numbers) : Tensor::of(texts);
}

}  // namespace tinfer
