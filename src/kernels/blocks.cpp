#include "kernels/blocks.hpp"

#include <algorithm>

#include "core/convert.hpp"
#include "core/memory.hpp"
#include "core/strided.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer::kernels {
namespace {

constexpr int64_t kBlockLength = 512;

struct alignas(kAlignment) BlockBuffer {
  std::byte bytes[kBlockLength * sizeof(Bytes16)];
};

/// Gives one input's elements as a dense array of the wanted type.
class BlockReader {
 public:
  const void* read(const BlockInput& input, int64_t offset, bool repeated, int64_t count) {
    const DType dtype = input.tensor.dtype();
    const std::byte* source = input.tensor.raw() + offset * size_of(dtype);
    if (dtype == input.read_as && (!repeated || count == 1)) return source;
    if (source != held_ || count > held_count_) {
      convert(dtype, source, input.read_as, buffer_.bytes, repeated ? 1 : count);
      if (repeated) repeat_first(input.read_as, count);
      held_ = source;
      held_count_ = count;
    }
    return buffer_.bytes;
  }

 private:
  void repeat_first(DType dtype, int64_t count) {
    dispatch_size(dtype, [&]<class T>() {
      if constexpr (std::is_trivial_v<T>) {
        T* elements = reinterpret_cast<T*>(buffer_.bytes);
        std::fill_n(elements, count, T{elements[0]});
      }
    });
  }

  BlockBuffer buffer_;
  const std::byte* held_ = nullptr;
  int64_t held_count_ = 0;
};

}  // namespace

DType arithmetic_carrier(DType dtype) {
  if (kHalfFloats.contains(dtype)) return DType::float32;
  if (dtype == DType::uint32) return DType::int64;
  return kIntegers.contains(dtype) && size_of(dtype) < 4 && dtype != DType::uint8 ? DType::int32 : dtype;
}

void for_each_block(ThreadPool& pool, std::initializer_list<BlockInput> inputs, Tensor& y, DType written_as,
                    int64_t cost, FunctionRef<void(const Block&)> body) {
  const std::span<const BlockInput> operands(inputs);
  const auto strides = [&](size_t i) {
    return broadcast_strides(operands[std::min(i, operands.size() - 1)].tensor.shape(), y.shape());
  };
  const StridedWalk walk(y.shape(), {strides(0), strides(1), strides(2)});
  bool buffered = written_as != y.dtype();
  for (int i = 0; i < std::ssize(operands); ++i) {
    buffered |= operands[i].read_as != operands[i].tensor.dtype() || walk.inner_stride(i) == 0;
  }
  // Strings go one at a time, and so never through a buffer.
  const int64_t length = !buffered ? y.size() : operands.back().read_as == DType::string ? 1 : kBlockLength;
  const size_t output_size = size_of(y.dtype());

  pool.for_ranges(y.size(), cost, [&](int64_t begin, int64_t end, Scratch&) {
    std::array<BlockReader, 3> readers;
    BlockBuffer result;
    walk.for_each_run(begin, end, [&](const StridedWalk::Run& run) {
      for (int64_t first = 0; first < run.count; first += length) {
        std::byte* target = y.raw() + (run.position + first) * output_size;
        Block block{.output = written_as == y.dtype() ? target : result.bytes,
                    .count = std::min(length, run.count - first)};
        for (int i = 0; i < std::ssize(operands); ++i) {
          const int64_t step = walk.inner_stride(i);
          block.inputs[i] = readers[i].read(operands[i], run.offsets[i] + first * step, step == 0, block.count);
        }
        body(block);
        if (block.output != target) convert(written_as, result.bytes, y.dtype(), target, block.count);
      }
    });
  });
}

}  // namespace tinfer::kernels
