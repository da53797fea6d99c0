// A SavedModel or a TFLite file may offer several functions, each under the name of its signature.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tinfer {

/// The position of the signature that is `wanted`. If that is empty: of "serving_default", or else of the only one.
size_t choose_signature(const std::vector<std::string>& names, const std::string& wanted);

/// The order of a signature's inputs and outputs: by name, but with "output_2" before "output_10".
bool comes_before_by_name(std::string_view a, std::string_view b);

}  // namespace tinfer
