// The parts of classical models that are not ordinary tensor operators. Loaders build the models from both.
#pragma once

#include "ops/ml/forest.hpp"
#include "ops/registry.hpp"

namespace tinfer {

/// From features [N,F] to scores [N,targets]. Integers are compared, and scored, as float64.
OpPtr make_tree_scores(const TreeDescription& trees);

/// From points [N,F] and [F,M] to the squares of their distances, [N,M].
OpPtr make_squared_distances();

/// A support vector classifier that decides between each pair of classes, laid out as in LIBSVM.
struct PairwiseSvm {
  Ints vectors_per_class;
  Floats coefficients;  ///< [classes - 1, vectors]
  Floats intercepts;    ///< One for each pair.
  Floats slopes;        ///< Of the sigmoid from each pair's decision to its probability; optional.
  Floats offsets;       ///< Of the same.
};

/// From the kernel's values [N,vectors] to the decision for each pair of classes.
OpPtr make_svm_decisions(PairwiseSvm svm);
/// From those decisions to the number of pairs that each class wins, [N,classes].
OpPtr make_svm_votes(PairwiseSvm svm);
/// From those decisions to the probability of each class.
OpPtr make_svm_probabilities(PairwiseSvm svm);

/// The quantile function of the standard normal distribution.
OpPtr make_probit();

}  // namespace tinfer
