#include "cli/log.hpp"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "cli/terminal.hpp"
#include "tinfer/text.hpp"

namespace tinfer::cli {

void start_logging() {
  const auto mode = takes_colour(stderr) ? spdlog::color_mode::always : spdlog::color_mode::never;
  spdlog::set_default_logger(spdlog::stderr_color_st("tinfer", mode));
  spdlog::set_pattern("%n: %^%l%$: %v");
  spdlog::set_level(spdlog::level::warn);
}

void enable_info_logs() { spdlog::set_level(spdlog::level::info); }

void log_info(std::string_view message) { spdlog::info(printable(message)); }
void log_warning(std::string_view message) { spdlog::warn(printable(message)); }
void log_error(std::string_view message) { spdlog::error(printable_message(message)); }

int report_problems(const std::vector<Error>& problems) {
  std::fflush(stdout);
  for (const Error& problem : problems) log_error(problem.what());
  return problems.empty() ? 0 : static_cast<int>(problems.front().code());
}

}  // namespace tinfer::cli
