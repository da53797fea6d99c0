// Operators on int8 or uint8 codes, each of which stands for float operators between DequantizeLinear and
// QuantizeLinear. Only the optimizer makes them.
#pragma once

#include <optional>
#include <vector>

#include "kernels/code_arithmetic.hpp"
#include "kernels/code_lookup.hpp"
#include "ops/quantized/linear_quantization.hpp"
#include "ops/spatial/pool.hpp"

namespace tinfer {

/// Maps each input through a table of its own, and concatenates the results. Several inputs have the output's dtype.
class LookUpCodes final : public Op {
 public:
  LookUpCodes(std::vector<kernels::CodeTable> tables, DType dtype, int64_t axis = 0)
      : tables_(std::move(tables)), dtype_(dtype), axis_(axis) {}

  std::string_view name() const override { return "LookUpCodes"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

  const std::vector<kernels::CodeTable>& tables() const { return tables_; }

 private:
  std::vector<kernels::CodeTable> tables_;
  DType dtype_;
  int64_t axis_;
};

/// `(x - x_zero) * factors + terms * (other - other_zero)`, rounded, as the distance from the output's zero point.
/// Inputs: x, factors, terms and, optionally, other. The factors and terms are float32 and broadcast to x, alike unless
/// one of them is a single number. With `other`, which has the shape of x, the term is a single number.
class CombineCodes final : public Op {
 public:
  struct Settings {
    int32_t x_zero;
    int32_t other_zero = 0;
    float least;  ///< A bound on the result before it is rounded.
    CodeScale output;
  };

  explicit CombineCodes(const Settings& settings) : settings_(settings) {}

  std::string_view name() const override { return "CombineCodes"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

  /// The kernel's task, but for its coefficients. `other` may be null.
  kernels::CodeCombination task(const Tensor& x, const Tensor* other) const;

 private:
  Settings settings_;
};

/// The float32 mean of the numbers that codes stand for, over the axes from `first` up to `last`, which keep a size
/// of 1.
class MeanOfCodes final : public Op {
 public:
  MeanOfCodes(const CodeScale& input, int first, int last) : input_(input), first_(first), last_(last) {}

  std::string_view name() const override { return "MeanOfCodes"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

 private:
  CodeScale input_;
  int first_;
  int last_;
};

/// An AveragePool on channels-last codes, with at most two spatial axes. Only the rows under a window become floats.
class AveragePoolCodes final : public Op {
 public:
  AveragePoolCodes(Pool pool, const CodeScale& input, const CodeScale& output)
      : pool_(std::move(pool)), input_(input), output_(output) {}

  std::string_view name() const override { return "AveragePoolCodes"; }
  std::string details() const override { return pool_.details(); }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

 private:
  Pool pool_;
  CodeScale input_;
  CodeScale output_;
};

}  // namespace tinfer
