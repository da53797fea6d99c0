// ONNX's two encodings of decision trees.
#pragma once

#include "ops/ml/forest.hpp"
#include "tinfer/op/attributes.hpp"

namespace tinfer {

/// Those of TreeEnsemble, which refers to branches and leaves by their positions in separate lists.
TreeDescription read_indexed_trees(const Attributes& attributes);

/// Those of TreeEnsembleClassifier and TreeEnsembleRegressor, which name each node by the ids of its tree and itself.
/// The names of the attributes with the votes start with `voter`. The number of targets is left to the caller.
TreeDescription read_named_trees(const Attributes& attributes, const std::string& voter);

}  // namespace tinfer
