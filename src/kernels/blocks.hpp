// The loop behind the elementwise kernels that have no SIMD form. It broadcasts and converts operands a block at a
// time, so that a function needs just one dense loop for each of a few types.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <utility>

#include "core/vectorized.hpp"
#include "tinfer/op/function_ref.hpp"
#include "tinfer/op/thread_pool.hpp"
#include "tinfer/tensor.hpp"

namespace tinfer::kernels {

/// The type to compute in: one of a few that holds every value of `dtype`.
DType arithmetic_carrier(DType dtype);

struct BlockInput {
  const Tensor& tensor;
  DType read_as;
};

/// `count` consecutive elements of each operand.
struct Block {
  std::array<const void*, 3> inputs;
  void* output;
  int64_t count;

  /// Sets each output element to `function` of the first inputs, which have the types `Inputs`.
  template <class Output, class... Inputs, class Function>
  void map(Function function) const {
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      map_arrays(function, static_cast<Output*>(output), count, static_cast<const Inputs*>(inputs[kIndex])...);
    }(std::index_sequence_for<Inputs...>());
  }

 private:
  template <class Function, class Output, class... Inputs>
  static void map_arrays(Function function, Output* y, int64_t length, const Inputs*... x) {
    vectorized([=] {
      for (int64_t i = 0; i < length; ++i) y[i] = static_cast<Output>(function(x[i]...));
    });
  }
};

/// Calls `body` on blocks that cover `y`, with up to three inputs broadcast to its shape. The body writes elements of
/// type `written_as`. `cost` is its rough work for one element.
void for_each_block(ThreadPool& pool, std::initializer_list<BlockInput> inputs, Tensor& y, DType written_as,
                    int64_t cost, FunctionRef<void(const Block&)> body);

}  // namespace tinfer::kernels
