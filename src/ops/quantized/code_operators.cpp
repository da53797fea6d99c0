#include "ops/quantized/code_operators.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/strided.hpp"
#include "kernels/code_images.hpp"
#include "kernels/pooling.hpp"
#include "ops/quantized/codes.hpp"
#include "ops/shape/concat.hpp"

namespace tinfer {
namespace {

/// Threads share out whole cache lines.
void for_code_ranges(ThreadPool& pool, int64_t size, int64_t line_cost,
                     FunctionRef<void(int64_t begin, int64_t end, Scratch&)> body) {
  constexpr int64_t kLine = 64;
  pool.for_ranges(ceil_div(size, kLine), line_cost, [&](int64_t first, int64_t last, Scratch& scratch) {
    body(first * kLine, std::min(last * kLine, size), scratch);
  });
}

/// How an operand broadcasts: the result is made of segments, in each of which `period` of its elements repeat.
struct Repetition {
  Repetition(const Shape& operand, const Shape& result) : walk(result, {broadcast_strides(operand, result)}) {
    constexpr int64_t kLongRun = 512;
    const Shape& shape = walk.shape();
    const bool varies = walk.inner_stride(0) != 0;
    period = varies ? shape[-1] : 1;
    const int64_t rows = !varies ? shape[-1] : shape.rank() > 1 ? shape[-2] : 1;
    segment = period * rows;
    repeats = varies ? std::clamp<int64_t>(kLongRun / period / 4 * 4, 1, rows) : rows;
  }

  int64_t offset_at(int64_t position) const {
    int64_t offset = 0;
    walk.for_each_run(position, position + 1, [&](const StridedWalk::Run& run) { offset = run.offsets[0]; });
    return offset;
  }

  /// The coefficients of a run from the start of a segment. A short period is written out several times.
  kernels::Coefficients tile(const Tensor& operand, int64_t offset, Scratch& scratch) const {
    if (operand.size() == 1) return {.data = operand.data<float>(), .varies = false};
    const float* values = operand.data<float>() + offset;
    if (period == 1 || repeats == 1) return {.data = values, .varies = period > 1};
    float* tiled = scratch.take<float>(period * repeats);
    for (int64_t i = 0; i < repeats; ++i) std::copy_n(values, period, tiled + i * period);
    return {.data = tiled, .varies = true};
  }

  StridedWalk walk;
  int64_t period;
  int64_t segment;
  int64_t repeats;  ///< Of the period in one run of the kernel.
};

kernels::Coefficients skipping(kernels::Coefficients coefficients, int64_t count) {
  if (coefficients.varies) coefficients.data += count;
  return coefficients;
}

kernels::CenteredCodes centered(const Tensor& codes, int32_t zero) {
  return {.data = codes_of(codes), .is_signed = codes.dtype() == DType::int8, .zero = zero};
}

}  // namespace

void LookUpCodes::rules(Rules& r) const {
  r.one_of(r.input(0).dtype, kByteCodes);
  r.equal(r.output().dtype, dtype_);
  r.input_count() == 1 ? r.equal(r.output().shape, r.input(0).shape) : Concat(axis_).rules(r);
}

void LookUpCodes::eval(Context& c) const {
  Tensor& y = c.output();
  if (c.input_count() == 1) {
    return for_code_ranges(c.pool(), y.size(), 16, [&](int64_t begin, int64_t end, Scratch&) {
      kernels::look_up(tables_[0], codes_of(c.input(0)) + begin, 1, end - begin, codes_of(y) + begin, 0);
    });
  }
  // The parts fill a block of rows while it is in the first-level cache.
  const int64_t rows = y.shape().product(0, normalize_axis(axis_, y.rank()));
  const int64_t width = y.size() / rows;
  const int64_t block = std::max<int64_t>(16, (16 << 10) / width);
  c.pool().for_ranges(rows, ceil_div(width, int64_t{4}), [&](int64_t begin, int64_t end, Scratch&) {
    for (; begin < end; begin += block) {
      uint8_t* to = codes_of(y) + begin * width;
      for (int index = 0; index < c.input_count(); ++index) {
        const Tensor& part = c.input(index);
        const int64_t part_width = part.size() / rows;
        kernels::look_up(tables_[index], codes_of(part) + begin * part_width, std::min(block, end - begin), part_width,
                         to, width);
        to += part_width;
      }
    }
  });
}

void CombineCodes::rules(Rules& r) const {
  const auto [x, factors, terms, other] = r.inputs<4>(3);
  for (const Term& codes : {x, other}) r.one_of(codes.dtype, kByteCodes);
  r.equal(r.output().dtype, settings_.output.dtype);
  r.equal(r.output().shape, x.shape);
  r.equal(other.shape, x.shape);
  for (const Term& coefficients : {factors, terms}) {
    r.equal(coefficients.dtype, DType::float32);
    r.given(coefficients.shape, x.shape,
            [&](const Dims& operand, const Dims& shape) { r.broadcasts_to(operand, shape); });
  }
}

kernels::CodeCombination CombineCodes::task(const Tensor& x, const Tensor* other) const {
  return {.x = centered(x, settings_.x_zero),
          .other = other ? centered(*other, settings_.other_zero) : kernels::CenteredCodes(),
          .least = settings_.least,
          .zero = settings_.output.zero,
          .range = code_range(settings_.output.dtype)};
}

void CombineCodes::eval(Context& c) const {
  const Tensor& factors = c.input(1);
  const Tensor& terms = c.input(2);
  Tensor& y = c.output();
  const Repetition repetition((factors.size() == 1 ? terms : factors).shape(), y.shape());
  const int64_t run = repetition.period * repetition.repeats;
  for_code_ranges(c.pool(), y.size(), 32, [&](int64_t position, int64_t end, Scratch& scratch) {
    kernels::CodeCombination combination = task(c.input(0), c.has_input(3) ? &c.input(3) : nullptr);
    while (position < end) {
      const Scratch::Frame frame(scratch);
      const int64_t start = position - position % repetition.segment;
      const int64_t stop = std::min(end, start + repetition.segment);
      const int64_t offset = repetition.offset_at(start);
      const kernels::Coefficients tiled_factors = repetition.tile(factors, offset, scratch);
      const kernels::Coefficients tiled_terms = repetition.tile(terms, offset, scratch);
      for (int64_t phase = position % repetition.period; position < stop; phase = 0) {
        const int64_t count = std::min(run - phase, stop - position);
        combination.factors = skipping(tiled_factors, phase);
        combination.terms = skipping(tiled_terms, phase);
        kernels::combine_codes(combination, position, count, codes_of(y));
        position += count;
      }
    }
  });
}

void MeanOfCodes::rules(Rules& r) const {
  const auto [x] = r.inputs<1>();
  r.equal(x.dtype, input_.dtype);
  r.equal(r.output().dtype, DType::float32);
  r.given(x.shape, [&](Dims shape) {
    std::fill(shape.begin() + first_, shape.begin() + last_, 1);
    r.equal(r.output().shape, shape);
  });
}

void MeanOfCodes::eval(Context& c) const {
  const Tensor& x = c.input(0);
  const auto view = kernels::AxisView::of(x.shape(), first_, last_);
  const double step = input_.scale / static_cast<double>(view.length);
  float* y = c.output().data<float>();
  c.pool().for_ranges(view.outer, view.length * view.inner / 4, [&](int64_t begin, int64_t end, Scratch& scratch) {
    auto* sums = scratch.take<int64_t>(view.inner);
    for (int64_t outer = begin; outer < end; ++outer) {
      kernels::sum_codes(codes_of(x) + outer * view.length * view.inner, x.dtype() == DType::int8, view, sums, scratch);
      std::transform(sums, sums + view.inner, y + outer * view.inner,
                     [=, offset = view.length * input_.zero](int64_t sum) {
                       return static_cast<float>(static_cast<double>(sum - offset) * step);
                     });
    }
  });
}

void AveragePoolCodes::rules(Rules& r) const {
  const auto [x] = r.inputs<1>();
  const Term y = r.output();
  r.equal(x.dtype, input_.dtype);
  r.equal(y.dtype, output_.dtype);
  pool_.geometry.relate(r, x, y);
  r.equal(y.shape[-1], x.shape[-1]);
}

void AveragePoolCodes::eval(Context& c) const {
  const Tensor& x = c.input(0);
  Tensor& y = c.output();
  const kernels::Window window = pool_.geometry.window(x.shape(), pool_.geometry.kernel, y.shape());
  const kernels::WindowAxis height = window.rank == 2 ? window.axes[0] : kernels::WindowAxis();
  const kernels::WindowAxis width = window.width();
  const int64_t channels = x.shape()[-1];
  const int64_t row_size = width.input * channels;
  c.pool().for_ranges(
      window.output_rows(), row_size * height.kernel, [&](int64_t begin, int64_t end, Scratch& scratch) {
        for (int64_t row = begin; row < end; ++row) {
          const Scratch::Frame frame(scratch);
          const int64_t top = std::clamp<int64_t>(height.source(row % height.output, 0), 0, height.input);
          const int64_t bottom =
              std::clamp(height.source(row % height.output, height.kernel - 1) + 1, top, height.input);
          const int64_t first_row = row / height.output * height.input + top;
          float* band = scratch.take<float>((bottom - top) * row_size);
          float* averages = scratch.take<float>(width.output * channels);
          input_.dequantize(codes_of(x) + first_row * row_size, (bottom - top) * row_size, band);
          kernels::pool_range({.window = window,
                               .kind = pool_.kernel_kind(),
                               .channels = channels,
                               .input = {.data = band, .stride = channels, .first = first_row * width.input},
                               .output = {.data = averages, .stride = channels, .first = row * width.output}},
                              row * width.output, (row + 1) * width.output, scratch);
          output_.quantize(averages, width.output * channels, codes_of(y) + row * width.output * channels);
        }
      });
}

}  // namespace tinfer
