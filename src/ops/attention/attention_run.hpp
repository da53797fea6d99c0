// The evaluation of the Attention operator.
#pragma once

#include <optional>

#include "graph/caches.hpp"

namespace tinfer {

struct AttentionPorts {
  enum Input : uint8_t { kQueries, kKeys, kValues, kMask, kPastKeys, kPastValues, kLengths, kTotal, kSinks };
  enum Output : uint8_t { kY, kPresentKeys, kPresentValues, kScores };
};

struct AttentionSettings {
  /// How far the optional output of scores has got.
  enum class Stage : uint8_t { scaled, capped, masked, weights };

  int64_t query_heads;
  int64_t key_heads;
  std::optional<float> scale;
  float softcap;
  int64_t left_window;  ///< Negative for no bound.
  int64_t right_window;
  Stage stage;
  bool bf16 = false;
};

/// Whether the new positions of each sequence come right after the whole past, and leave no room.
bool attention_appends(const Context& c);

/// On float32 or float64 inputs.
void run_attention(Context& c, const AttentionSettings& settings, const Caches& caches);

}  // namespace tinfer
