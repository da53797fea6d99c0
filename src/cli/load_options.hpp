#pragma once

#include "cli/options.hpp"
#include "tinfer/model.hpp"

namespace tinfer::cli {

/// What the flags ask of loading, with the operators and backends of any plugins.
LoadOptions load_options(const CommonOptions& common);

}  // namespace tinfer::cli
