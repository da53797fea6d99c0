#include "ops/math/elementwise_chain.hpp"

#include <algorithm>
#include <memory>

#include "kernels/binary_range.hpp"
#include "ops/math/symbolic.hpp"
#include "ops/quantized/codes.hpp"

namespace tinfer {

/// What a step reads in one evaluation.
struct ElementwiseChain::Operands {
  std::array<const std::byte*, 2> inputs{};  // Null for the result of a step.
  std::optional<StridedWalk> walk;           // For a binary function.
};

ElementwiseChain::ElementwiseChain(std::vector<Step> steps) : steps_(std::move(steps)) {
  std::vector<size_t> last_reader(steps_.size());
  for (size_t index = 0; index < steps_.size(); ++index) {
    for (const Operand& operand : steps_[index].operands) {
      if (!operand.is_input) last_reader[operand.index] = index;
    }
    // Threads join in at the size at which they would for the dearest step alone.
    if (std::holds_alternative<kernels::UnaryFunction>(steps_[index].function)) cost_ = 2;
  }
  // No step works in place: on short rows, each load would wait for the partial store before it.
  std::vector<size_t> busy_until;
  for (size_t index = 0; index + 1 < steps_.size(); ++index) {
    auto buffer = std::ranges::find_if(busy_until, [&](size_t reader) { return reader < index; });
    if (buffer == busy_until.end()) buffer = busy_until.emplace(buffer);
    *buffer = last_reader[index];
    buffer_of_.push_back(static_cast<int>(buffer - busy_until.begin()));
  }
  buffer_count_ = static_cast<int>(busy_until.size());
}

std::string ElementwiseChain::details() const {
  std::string names;
  for (const Step& step : steps_) names += (names.empty() ? "" : ", ") + step.name;
  return names;
}

void ElementwiseChain::rules(Rules& r) const {
  const std::vector<Term> inputs = r.all_inputs();
  const Term y = r.output();
  const auto* quantize = std::get_if<Quantize>(&steps_.back().function);
  r.equal(y.dtype, quantize ? quantize->dtype : DType::float32);
  for (const Step& step : steps_) {
    const auto* dequantize = std::get_if<Dequantize>(&step.function);
    for (const Operand& operand : step.operands) {
      if (operand.is_input) r.equal(inputs[operand.index].dtype, dequantize ? dequantize->dtype : DType::float32);
    }
    const Operand a = step.operands.front();
    const Operand b = step.operands.back();
    if (a.is_input && b.is_input) {
      state_broadcast(r, y, {inputs[a.index], inputs[b.index]});
    } else if (a.is_input || b.is_input) {
      r.given(inputs[(a.is_input ? a : b).index].shape, y.shape,
              [&](const Dims& operand, const Dims& shape) { r.broadcasts_to(operand, shape); });
    }
  }
}

void ElementwiseChain::eval(Context& c) const {
  Tensor& y = c.output();
  const auto strides_of = [&](Operand operand) {
    return operand.is_input ? broadcast_strides(c.input(operand.index).shape(), y.shape()) : dense_strides(y.shape());
  };
  const auto data_of = [&](Operand operand) { return operand.is_input ? c.input(operand.index).raw() : nullptr; };
  Scratch& shared = c.pool().scratch();
  const Scratch::Frame frame(shared);
  auto* operands = shared.take<Operands>(std::ssize(steps_));
  std::uninitialized_default_construct_n(operands, steps_.size());
  for (size_t index = 0; index < steps_.size(); ++index) {
    const std::vector<Operand>& read = steps_[index].operands;
    std::ranges::transform(read, operands[index].inputs.begin(), data_of);
    if (read.size() == 1) continue;
    const std::initializer_list<Strides> strides{strides_of(read[0]), strides_of(read[1])};
    operands[index].walk.emplace(y.shape(), strides);
  }

  // Threads share out whole cache lines, which keeps the vectors aligned.
  constexpr int64_t kLine = 16;
  const int64_t size = y.size();
  c.pool().for_ranges((size + kLine - 1) / kLine, cost_ * kLine, [&](int64_t first, int64_t last, Scratch& scratch) {
    auto* buffers = scratch.take<float>(buffer_count_ * kBlockSize);
    const int64_t end = std::min(last * kLine, size);
    for (int64_t begin = first * kLine; begin < end; begin += kBlockSize) {
      eval_block(operands, buffers, begin, std::min(begin + kBlockSize, end), y);
    }
  });
}

void ElementwiseChain::eval_block(const Operands* operands, float* buffers, int64_t begin, int64_t end,
                                  Tensor& y) const {
  const auto buffer = [&](size_t step) { return buffers + buffer_of_[step] * kBlockSize; };
  for (size_t index = 0; index < steps_.size(); ++index) {
    const Step& step = steps_[index];
    const auto operand = [&](int side) -> kernels::ArrayPart {
      if (step.operands[side].is_input) return {.data = reinterpret_cast<const float*>(operands[index].inputs[side])};
      return {.data = buffer(step.operands[side].index), .first = begin};
    };
    const bool is_last = index + 1 == steps_.size();
    if (const auto* quantize = std::get_if<Quantize>(&step.function)) {
      uint8_t* codes = is_last ? codes_of(y) + begin : reinterpret_cast<uint8_t*>(buffer(index));
      quantize->quantize(operand(0).at(begin), end - begin, codes);
      continue;
    }
    float* out = is_last ? y.data<float>() + begin : buffer(index);
    if (const auto& walk = operands[index].walk) {
      const auto function = std::get<kernels::BinaryFunction>(step.function);
      kernels::binary_range(function, *walk, begin, end, operand(0), operand(1), out);
    } else if (const auto* function = std::get_if<kernels::UnaryFunction>(&step.function)) {
      kernels::unary_simd(*function, operand(0).at(begin), out, end - begin);
    } else if (const auto* dequantize = std::get_if<Dequantize>(&step.function)) {
      const kernels::ArrayPart codes = operand(0);
      dequantize->dequantize(reinterpret_cast<const uint8_t*>(codes.data) + (begin - codes.first), end - begin, out);
    } else {
      kernels::activate(std::get<kernels::Activation>(step.function), operand(0).at(begin), out, end - begin);
    }
  }
}

}  // namespace tinfer
