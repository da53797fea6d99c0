#include "cli/load_options.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <charconv>
#include <filesystem>
#include <sstream>

#include "cli/log.hpp"
#include "tinfer/error.hpp"
#include "tinfer/plugin.hpp"

namespace tinfer::cli {
namespace {

/// The two sides of "name=value". A model's names may hold an '=' themselves, so the last one counts.
std::pair<std::string, std::string> split_assignment(const std::string& text, std::string_view usage) {
  const size_t sign = text.rfind('=');
  if (sign == 0 || sign == std::string::npos) throw Error(ErrorCode::usage, fmt::format("{}, got '{}'", usage, text));
  return {text.substr(0, sign), text.substr(sign + 1)};
}

int64_t parse_size(const std::string& text) {
  int64_t size = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || end != text.data() + text.size() || size < 0) {
    throw Error(ErrorCode::usage, fmt::format("expected a size of 0 or more, got '{}'", text));
  }
  return size;
}

std::vector<std::string> parse_dimensions(const std::string& text) {
  std::vector<std::string> dimensions;
  std::istringstream stream(text.empty() ? text : text + ",");
  for (std::string dimension; std::getline(stream >> std::ws, dimension, ',');) {
    const bool symbol = !dimension.empty() && (std::isalpha(uint8_t(dimension[0])) || dimension[0] == '_');
    dimensions.push_back(symbol ? dimension : std::to_string(parse_size(dimension)));
  }
  return dimensions;
}

/// The library stays open for good: models hold its code.
void apply_plugin(const std::string& path, LoadOptions& options) {
  // A bare name would be looked for among the system's libraries.
  void* library = dlopen((std::filesystem::path(".") / path).c_str(), RTLD_NOW);
  void* entry = library == nullptr ? nullptr : dlsym(library, "tinfer_plugin");
  if (entry == nullptr) throw Error(ErrorCode::usage, fmt::format("cannot use the plugin {}: {}", path, dlerror()));
  reinterpret_cast<decltype(&tinfer_plugin)>(entry)(options);
}

}  // namespace

LoadOptions load_options(const CommonOptions& common) {
  LoadOptions options{.optimize = !common.no_optimize,
                      .skip_passes = common.skip_passes,
                      .threads = common.threads,
                      .log = log_info,
                      .precision = common.precision};
  options.signature = common.signature;
  options.inputs = common.inputs;
  for (const std::string& assignment : common.symbols) {
    const auto [symbol, size] = split_assignment(assignment, "--set expects SYMBOL=SIZE");
    options.sizes[symbol] = parse_size(size);
  }
  for (const std::string& assignment : common.shapes) {
    const auto [input, dimensions] = split_assignment(assignment, "--shape expects INPUT=SIZE,SIZE,...");
    options.shapes[input] = parse_dimensions(dimensions);
  }
  for (const std::string& path : common.plugins) apply_plugin(path, options);
  return options;
}

}  // namespace tinfer::cli
