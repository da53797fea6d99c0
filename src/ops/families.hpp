// Each file of operators registers its own. They are listed explicitly because a static library would drop objects
// that only register themselves.
#pragma once

#include "ops/registry.hpp"

namespace tinfer {

void register_lrn(Registry& registry);
void register_matmul(Registry& registry);
void register_recurrent(Registry& registry);

}  // namespace tinfer
