// The flags --max and --timeout.
#pragma once

#include <string>

namespace tinfer::cli {

/// Sets one of the library's limits from "NAME=N". N may end in K, M, G or T, for powers of 1024.
void apply_limit(const std::string& assignment);

/// A line for each limit, with its value.
std::string describe_limits();

/// Ends the process with status 5 after so long, whatever it is doing by then.
void end_process_after(double seconds);

}  // namespace tinfer::cli
