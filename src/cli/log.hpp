// Messages for the user, on stderr. They may quote a model, so each is made printable.
#pragma once

#include <string_view>

namespace tinfer::cli {

void start_logging();
void enable_info_logs();

/// Shown only under `-v`.
void log_info(std::string_view message);
void log_warning(std::string_view message);
void log_error(std::string_view message);

}  // namespace tinfer::cli
