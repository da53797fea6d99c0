// The two products of an attention whose operands the model quantises to bytes.
#pragma once

#include "kernels/gemm.hpp"
#include "kernels/integer_gemm.hpp"

namespace tinfer::kernels {

/// `x` becomes the unsigned byte `round(x * multiplier) + zero`, which stands for `(byte - zero) * step`.
struct ByteCoding {
  float multiplier;
  float step;
  int32_t zero;
};

/// Where an attention rounds, in the order in which it does.
struct AttentionCoding {
  ByteCoding queries;
  ByteCoding keys;
  Grid scores[2];  ///< Both in units of the scaled scores.
  Grid masked_scores;
  Grid probabilities;
  ByteCoding weights;
  ByteCoding values;
  Grid output;
};

/// One head's keys and values, quantised and packed in the scratch.
class IntegerHead {
 public:
  IntegerHead(const AttentionCoding& coding, const StridedMatrix& keys, const StridedMatrix& values, Scratch& scratch);

  /// The scaled scores of some queries for all keys.
  void score(int64_t rows, GemmRows queries, float scale, float* scores, int64_t stride) const;
  /// The sums of the values under `weights`, once each row of those is multiplied by its factor.
  void mix(int64_t rows, GemmRows weights, const float* factors, float* output, int64_t stride) const;

 private:
  /// An operand on the right. Its zero point and the product's scale are repeated for each column.
  struct Operand {
    PackedBytes packed;
    int64_t depth;  ///< Without the padding.
    const int32_t* zeros;
    const float* scales;
  };

  Operand prepare(const StridedMatrix& matrix, const ByteCoding& coding, float other_step) const;
  void multiply(int64_t rows, const uint8_t* left, int32_t zero, const Operand& right, IntegerEpilogue epilogue,
                float* result, int64_t stride) const;

  const AttentionCoding& coding_;
  Scratch& scratch_;
  Operand keys_;
  Operand values_;
};

}  // namespace tinfer::kernels
