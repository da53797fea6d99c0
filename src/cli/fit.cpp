#include "cli/fit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cli/elements.hpp"
#include "cli/log.hpp"
#include "tinfer/error.hpp"

namespace tinfer::cli {
namespace {

/// The most channels that an image has.
constexpr int64_t kMaxImageChannels = 4;

/// The same values as float64, or as 64-bit integers, which that cannot all hold.
Tensor widened(const Tensor& tensor) { return size_of(tensor.dtype()) == 8 ? tensor : tensor.cast(DType::float64); }

long double exact_element(const Tensor& wide, int64_t offset) {
  if (wide.dtype() == DType::int64) return wide.data<int64_t>()[offset];
  if (wide.dtype() == DType::uint64) return wide.data<uint64_t>()[offset];
  return wide.data<double>()[offset];
}

/// The offset of the first element that `converted` does not keep, or -1. Between floating-point types, rounding
/// keeps an element and overflow does not.
int64_t first_lost(const Tensor& original, const Tensor& converted) {
  const bool rounds = is_floating(original.dtype()) && is_floating(converted.dtype());
  const Tensor wide_before = widened(original);
  const Tensor wide_after = widened(converted);
  for (int64_t i = 0; i < original.size(); ++i) {
    const long double before = exact_element(wide_before, i);
    const long double after = exact_element(wide_after, i);
    if (before == after) continue;
    // Some narrow types saturate, and have no infinity to show an overflow.
    const bool near = std::abs(after - before) <= std::max(std::abs(after) / 4, 1.0L);
    const bool rounded = std::isnan(before) ? std::isnan(after) : std::isfinite(after) && near;
    if (!rounds || !rounded) return i;
  }
  return -1;
}

/// Moves the last of the final three axes in front of the other two, or the first behind them.
Shape with_channels_moved(Shape shape, bool to_front) {
  std::rotate(shape.end() - 3, shape.end() - (to_front ? 1 : 2), shape.end());
  return shape;
}

class InputFitter {
 public:
  InputFitter(const ValueInfo& input, const FitOptions& options, bool quiet)
      : input_(input), options_(options), quiet_(quiet) {}

  Tensor fit_shape(const Tensor& tensor) const {
    const Shape batched = with_batch_axis(tensor.shape());
    const bool image = batched.rank() >= 3 && tensor.dtype() != DType::string;
    if (accepts(batched)) {
      if (options_.transpose && image && channels_last(batched) != channels_first(batched)) {
        const bool to_front = channels_last(batched);
        if (accepts(with_channels_moved(batched, to_front))) return transposed(tensor, batched, to_front);
      }
      if (batched != tensor.shape()) note(fmt::format("added a batch axis to {}", to_string(tensor.shape())));
      return tensor.reshaped(batched);
    }
    for (const bool to_front : {true, false}) {
      if (!image || !accepts(with_channels_moved(batched, to_front))) continue;
      if (options_.transpose || (to_front ? channels_last(batched) : channels_first(batched))) {
        return transposed(tensor, batched, to_front);
      }
    }
    return tensor;
  }

  Tensor fit_dtype(const Tensor& tensor) const {
    const DType from = tensor.dtype();
    const DType to = input_.dtype;
    const auto is_real = [](DType dtype) { return dtype != DType::string && !is_complex(dtype); };
    if (from == to || to == DType::undefined || !is_real(from) || !is_real(to)) return tensor;
    if (from == DType::uint8 && is_floating(to) && !options_.cast) {
      reject(tensor, "bytes may be meant as 0 to 255 or as 0 to 1; --cast keeps 0 to 255, or else scale them first");
    }
    const Tensor converted = tensor.cast(to);
    if (const int64_t lost = options_.cast ? -1 : first_lost(tensor, converted); lost >= 0) {
      reject(tensor, fmt::format("values would be lost, such as {} at {}; --cast converts them all the same",
                                 element_text(tensor, lost, 9), to_string(coordinates(lost, tensor.shape()))));
    }
    note(fmt::format("converted {} to {}", to_string(from), to_string(to)));
    return converted;
  }

 private:
  static bool channels_last(const Shape& shape) { return shape[-1] <= kMaxImageChannels; }
  static bool channels_first(const Shape& shape) { return shape[-3] <= kMaxImageChannels; }

  bool accepts(const Shape& shape) const {
    const auto fits = [](int64_t size, const Dimension& wanted) { return wanted.value.value_or(size) == size; };
    return !input_.shape || std::ranges::equal(shape, *input_.shape, fits);
  }

  /// The shape with a batch of 1, if it is one axis short. Recurrent models may have the batch second.
  Shape with_batch_axis(const Shape& shape) const {
    if (!input_.shape || input_.shape->size() != shape.size() + 1) return shape;
    std::vector<int64_t> sizes(shape.begin(), shape.end());
    const auto named = std::ranges::find_if(*input_.shape, [](const Dimension& dimension) {
      return dimension.text.starts_with("batch") || dimension.text.starts_with("Batch");
    });
    sizes.insert(sizes.begin() + (named == input_.shape->end() ? 0 : named - input_.shape->begin()), 1);
    return sizes;
  }

  Tensor transposed(const Tensor& tensor, const Shape& batched, bool to_front) const {
    const char* const have = to_front ? "HWC" : "CHW";
    const char* const want = to_front ? "CHW" : "HWC";
    // With one channel the elements are in the same order either way, so there is nothing to guess.
    if (!options_.transpose && batched[to_front ? -1 : -3] != 1) {
      reject(tensor, fmt::format("the layout looks like {} for {}; --transpose moves the channels", have, want));
    }
    const Tensor result = move_channels(tensor.reshaped(batched), to_front);
    note(fmt::format("turned {} {} into {} {}", have, to_string(tensor.shape()), want, to_string(result.shape())));
    return result;
  }

  void note(const std::string& change) const {
    if (!quiet_) log_warning(fmt::format("input '{}': {}", input_.name, change));
  }

  [[noreturn]] void reject(const Tensor& tensor, const std::string& reason) const {
    throw Error(ErrorCode::invalid, fmt::format("input '{}': expected {}, got {}: {}", input_.name, to_string(input_),
                                                to_string(tensor), reason));
  }

  const ValueInfo& input_;
  FitOptions options_;
  bool quiet_;
};

}  // namespace

Tensor move_channels(const Tensor& tensor, bool to_front) {
  const Shape& shape = tensor.shape();
  const int64_t rows = to_front ? shape[-3] * shape[-2] : shape[-3];
  const int64_t columns = to_front ? shape[-1] : shape[-2] * shape[-1];
  const size_t width = size_of(tensor.dtype());
  Tensor result(tensor.dtype(), with_channels_moved(shape, to_front));
  for (int64_t start = 0; start < tensor.size(); start += rows * columns) {
    for (int64_t i = 0; i < rows * columns; ++i) {
      const int64_t target = start + i % columns * rows + i / columns;
      std::memcpy(result.raw() + target * width, tensor.raw() + (start + i) * width, width);
    }
  }
  return result;
}

Tensor fit_input(const Tensor& tensor, const ValueInfo& input, const FitOptions& options, bool quiet) {
  if (input.kind != Value::Kind::tensor) return tensor;
  const InputFitter fitter(input, options, quiet);
  return fitter.fit_dtype(fitter.fit_shape(tensor));
}

}  // namespace tinfer::cli
