// Fitting an array to a model's input, where only one reading of it is possible.
#pragma once

#include "cli/options.hpp"
#include "tinfer/model.hpp"

namespace tinfer::cli {

/// `tensor` with the dtype, batch axis and layout of `input`, and a line on stderr for each change unless `quiet`.
/// Where that would be a guess or lose values, the error names the flag that settles it. Other misfits are left for
/// the session to report.
Tensor fit_input(const Tensor& tensor, const ValueInfo& input, const FitOptions& options = {}, bool quiet = false);

/// Turns images from HWC into CHW, or else the reverse.
Tensor move_channels(const Tensor& tensor, bool to_front);

}  // namespace tinfer::cli
