#pragma once

#include <string>
#include <vector>

#include "tinfer/error.hpp"
#include "tinfer/model.hpp"

namespace tinfer {

/// Why one property of a tensor is what it is.
struct Reason {
  struct Step {
    /// "passed", "computed", "merged" or "omitted" on the way, and at an end "declared", "constant", "attribute",
    /// "data", "hint" or "unknown".
    std::string kind;
    std::string node;  ///< The name of the node, or of the first of a run. Empty for an input.
    std::string text;
  };

  std::string subject;  ///< "dtype", "rank" or "axis 2".
  std::string value;    ///< "?" if it is unknown.
  /// From the tensor back to where the property comes from. A size with several symbols has a stretch for each.
  std::vector<Step> chain;
};

struct Explanation {
  ValueInfo tensor;
  std::vector<Reason> reasons;  ///< For the dtype, the rank and each size.
  std::vector<Error> problems;  ///< The model's unsupported operators and contradictions.
};

/// Traces the type and shape of a tensor through the graph as written, without reading large weights.
TINFER_API Explanation explain(const std::string& path, const std::string& tensor, const LoadOptions& options = {});

}  // namespace tinfer
