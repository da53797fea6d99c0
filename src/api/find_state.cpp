#include <algorithm>
#include <array>
#include <string_view>

#include "tinfer/session.hpp"

namespace tinfer {
namespace {

/// A part of an output's name, and what the input that it feeds has in its place.
struct NamingConvention {
  std::string_view output;
  std::string_view input;
};

constexpr auto kConventions = std::to_array<NamingConvention>({
    {"present", "past_key_values"},
    {"present", "past"},
    {"new_", ""},
    {"next_", ""},
    {"out_", "in_"},
    {"_out", "_in"},
    {"stateN", "state"},
    {"hn", "h"},
    {"cn", "c"},
    {"hn", "h0"},
    {"cn", "c0"},
});

/// Whether the input holds state at all: "image_out" does not continue "image_in".
bool sounds_like_state(std::string_view name) {
  const auto mentions = [&](std::string_view word) { return name.find(word) != std::string_view::npos; };
  return mentions("past") || mentions("state") || mentions("cache") || name == "h" || name == "c" || name == "h0" ||
         name == "c0";
}

}  // namespace

std::vector<StateBinding> find_state(const Model& model) {
  std::vector<StateBinding> bindings;
  for (const ValueInfo& output : model.outputs()) {
    for (const NamingConvention& convention : kConventions) {
      const size_t start = output.name.find(convention.output);
      if (start == std::string::npos) continue;
      const std::string name = std::string(output.name).replace(start, convention.output.size(), convention.input);
      if (!sounds_like_state(name) || std::ranges::count(model.inputs(), name, &ValueInfo::name) == 0 ||
          std::ranges::count(bindings, name, &StateBinding::input) != 0) {
        continue;
      }
      const bool is_of_encoder = name.find(".encoder.") != std::string::npos;
      bindings.push_back({.output = output.name, .input = name, .keep_if_empty = is_of_encoder});
      break;
    }
  }
  return bindings;
}

}  // namespace tinfer
