#pragma once

#include "tinfer/model.hpp"

/// What a shared library defines so that `tinfer --plugin LIBRARY` can use its operators and backends: it adds them
/// to `options`.
extern "C" TINFER_API void tinfer_plugin(tinfer::LoadOptions& options);
