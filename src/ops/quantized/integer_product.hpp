// What the four operators on the integer GEMM share: their inputs, their zero points and scales, and packed weights.
#pragma once

#include "kernels/integer_gemm.hpp"
#include "ops/quantized/codes.hpp"
#include "ops/registry.hpp"

namespace tinfer {

/// A matrix product or a convolution of codes. It gives int32 sums or, if it is `scaled`, codes again.
class IntegerProduct : public Op {
 public:
  enum Role : uint8_t { kX, kXScale, kXZero, kWeights, kWeightScale, kWeightZero, kYScale, kYZero, kBias };

  /// The weights as the model has them.
  struct Weights {
    DType dtype;
    Shape shape;
  };

  /// The number of the input that has this role; past the last input if there is none.
  int input(Role role) const;

  void rules(Rules& r) const final;
  void eval(Context& c) const override;

  /// The operator that packs these weights, given them and their optional zero points.
  OpPtr packer(const Weights& weights) const;
  /// This operator, for weights that come from `packer`.
  virtual OpPtr with_packed(const Weights& weights) const = 0;

  virtual int64_t packed_bytes(const Weights& weights) const = 0;
  /// `zeros` may be none.
  virtual void pack(const Tensor& weights, const Value& zeros, uint8_t* packed, ThreadPool& pool) const = 0;

 protected:
  IntegerProduct(bool scaled, DTypeSet codes, int most_inputs)
      : scaled_(scaled), codes_(codes), most_inputs_(most_inputs) {}

  virtual void relate(Rules& r, Term x, Term weights, Term y) const = 0;
  /// What it takes from the pool's scratch is given back afterwards.
  virtual void multiply(Context& c, const Weights& weights, const uint8_t* packed) const = 0;

  /// A parameter with `shape`, broadcast to `full`. One that is absent is zeros.
  template <class T>
  static T* spread(const Value& parameter, const Shape& shape, const Shape& full, Scratch& scratch);
  template <class T>
  static T* spread(const Value& parameter, const Shape& full, Scratch& scratch) {
    return spread<T>(parameter, parameter.is_none() ? Shape() : parameter.tensor().shape(), full, scratch);
  }

  /// The epilogue for columns of this shape. It takes in the scale of the first input if there is only one.
  kernels::IntegerEpilogue epilogue(Context& c, const Shape& columns) const;

  bool scaled_;
  std::optional<Weights> packed_;

 private:
  DTypeSet codes_;
  int most_inputs_;
};

}  // namespace tinfer
