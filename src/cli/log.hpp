// Messages for the user, on stderr. They may quote a model, so each is made printable.
#pragma once

#include <string_view>
#include <vector>

#include "tinfer/error.hpp"

namespace tinfer::cli {

void start_logging();
void enable_info_logs();

/// Shown only under `-v`.
void log_info(std::string_view message);
void log_warning(std::string_view message);
void log_error(std::string_view message);

/// Logs what keeps a model from running, after all that was printed of it, and returns the exit status.
int report_problems(const std::vector<Error>& problems);

}  // namespace tinfer::cli
