#pragma once

#include <memory>

#include "tinfer/backend.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// An operator that does the work of `op` on `backend`; null if that is no backend's task, or this one declines it.
OpPtr offload(const OpPtr& op, const Facts& inputs, const Fact& output, const std::shared_ptr<const Backend>& backend);

}  // namespace tinfer
