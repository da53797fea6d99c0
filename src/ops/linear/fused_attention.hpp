#pragma once

#include <array>

#include "graph/caches.hpp"
#include "kernels/attention.hpp"
#include "kernels/integer_attention.hpp"
#include "ops/registry.hpp"

namespace tinfer {

/// `softmax(scale * queries * keys + mask) * values` in float32, as the optimizer finds it in a model. It reads each
/// operand where it lies, which is usually within the result of a projection. The mask is optional, and so is a
/// condition under which a constant takes the place of a score.
class FusedAttention final : public Op, public CacheReader {
 public:
  enum Input : uint8_t { kQueries, kKeys, kValues, kMask, kCondition };
  /// The axes of an operand of a matrix product. The columns of the queries must be adjacent.
  enum Axis : uint8_t { kBatch, kHead, kRow, kColumn };

  /// Where one of those axes lies in the input tensor.
  struct Placement {
    static constexpr int kNowhere = -1;  ///< For an axis along which nothing varies.

    int axis = kNowhere;
    int64_t step = 1;
    std::optional<int64_t> size = 1;  ///< Empty for the whole of that axis.
  };

  struct Operand {
    std::array<Placement, 4> axes;
    int64_t offset = 0;  ///< Along the last axis of the input.
    int64_t group = 1;   ///< How many heads in a row share each of its heads.
  };

  enum class Layout : uint8_t {
    headless,    ///< [batch, row, column]
    by_head,     ///< [batch, head, row, column]
    by_position  ///< [batch, row, head, column]
  };

  struct Settings {
    std::array<Operand, 3> operands;
    float scale = 1;
    bool zero_nan_weights = false;
    kernels::ScoreFill fill;          ///< But for the condition, which is an input.
    Layout layout = Layout::by_head;  ///< Of the output. The mask is always by head, unless it is headless too.
    std::optional<kernels::AttentionCoding> coding;  ///< For a model that quantises the operands of both products.
    bool bf16 = false;
  };

  explicit FusedAttention(const Settings& settings) : settings_(settings) {}

  const Settings& settings() const { return settings_; }

  std::string_view name() const override { return "FusedAttention"; }
  std::string details() const override { return settings_.coding ? "int8" : settings_.bf16 ? "bf16" : ""; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override { eval_with(c, Caches::none()); }
  Dim flops(const Facts& inputs, const Facts& outputs) const override;

  bool takes_cache(int input) const override { return input == kKeys || input == kValues; }
  void eval_with(Context& c, const Caches& caches) const override;

 private:
  Settings settings_;
};

}  // namespace tinfer
