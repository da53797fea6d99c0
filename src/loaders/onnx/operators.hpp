// What the standard's schemas say of its operators.
#pragma once

#include <string_view>

namespace tinfer {

/// In any opset. An operator that the standard does not have is given one.
int most_outputs(std::string_view op);

}  // namespace tinfer
