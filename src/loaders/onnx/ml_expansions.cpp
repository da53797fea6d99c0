// The models and the numeric preprocessing of ai.onnx.ml, built from tensor operators and those of ops/ml/models.hpp.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "loaders/onnx/translation.hpp"
#include "loaders/onnx/trees.hpp"
#include "ops/ml/key_index.hpp"
#include "ops/ml/models.hpp"

namespace tinfer {
namespace {

enum class ScoreTransform : uint8_t { none, softmax, logistic, softmax_zero, probit };

ValueId as_floats(Builder& b, ValueId x) { return b.cast(x, DType::float32); }
ValueId float_list(Builder& b, const Floats& values) { return b.constant(Tensor::of(values)); }

/// A list of features is one row.
ValueId as_rows(Builder& b, ValueId x) { return b("Flatten", {x}, {{"axis", -1}}); }

ValueId only_input(const OnnxNode& node) {
  require(node.inputs.size() == 1, "expected 1 input, got {}", node.inputs.size());
  return node.input(0);
}

ValueId float_rows(Builder& b, const OnnxNode& node) { return as_floats(b, as_rows(b, only_input(node))); }

// Preprocessing.

ValueIds expand_array_feature_extractor(Builder& b, OnnxNode& node) {
  const ValueId columns = b("Gather", {node.input(0), b("Reshape", {node.input(1), b.ints({-1})})}, {{"axis", -1}});
  return {b("Expand", {columns, b.ints({1, 1})})};
}

ValueIds expand_binarizer(Builder& b, OnnxNode& node) {
  const ValueId x = only_input(node);
  const ValueId wide = b.cast(x, DType::float64);  // The threshold may lie between two integers.
  return {b("CastLike", {b("Greater", {wide, b.number(node.attributes.get<float>("threshold", 0), wide)}), x})};
}

// Each input is cut, or filled up with zeros, to its stated width.
ValueIds expand_feature_vectorizer(Builder& b, OnnxNode& node) {
  const Ints widths = node.attributes.get<Ints>("inputdimensions");
  require(widths.size() == node.inputs.size(), "there are {} widths for {} inputs", widths.size(), node.inputs.size());
  ValueIds parts;
  for (const int64_t width : widths) {
    require(width >= 0, "an input has the negative width {}", width);
    const ValueId padded = b("Pad", {as_floats(b, as_rows(b, node.input(parts.size()))), b.ints({0, 0, 0, width})});
    parts.push_back(b("Slice", {padded, b.ints({0}), b.ints({width}), b.ints({1})}));
  }
  return {b("Concat", parts, {{"axis", 1}})};
}

// All three norms are of magnitudes, as in ONNX's reference evaluator and in scikit-learn.
ValueIds expand_normalizer(Builder& b, OnnxNode& node) {
  const ValueId x = as_floats(b, only_input(node));
  const auto p = node.attributes.choice<int64_t>("norm", {"MAX", "L1", "L2"});
  if (p > 0) return {b("LpNormalization", {x}, {{"p", p}})};
  const ValueId largest = b("ReduceMax", {b("Abs", {x}), b.ints({-1})});
  return {b("Div", {x, b("Where", {b("Equal", {largest, b.number(0, x)}), b.number(1, x), largest})})};
}

ValueIds expand_scaler(Builder& b, OnnxNode& node) {
  const ValueId offset = float_list(b, node.attributes.get<Floats>("offset", {0}));
  const ValueId scale = float_list(b, node.attributes.get<Floats>("scale", {1}));
  return {b("Mul", {b("Sub", {as_floats(b, only_input(node)), offset}), scale})};
}

// What all models share.

ScoreTransform transform_of(const OnnxNode& node) {
  return node.attributes.choice<ScoreTransform>("post_transform",
                                                {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

/// Scores of zero stay zero, and take no share.
ValueId softmax_without_zeros(Builder& b, ValueId scores) {
  const ValueId is_zero = b("LessOrEqual", {b("Abs", {scores}), b.number(1e-7, scores)});
  const ValueId shares = b("Softmax", {b("Where", {is_zero, b.number(-HUGE_VAL, scores), scores})});
  return b("Where", {is_zero, b.number(0, scores), shares});
}

ValueId transformed(Builder& b, ValueId scores, ScoreTransform transform) {
  switch (transform) {
    case ScoreTransform::softmax: return b("Softmax", {scores});
    case ScoreTransform::logistic: return b("Sigmoid", {scores});
    case ScoreTransform::softmax_zero: return softmax_without_zeros(b, scores);
    case ScoreTransform::probit: return b(make_probit(), {scores});
    default: return scores;
  }
}

/// The scores of two classes, which add up to `sum`, from those of the second.
ValueId with_first_class(Builder& b, ValueId second, float sum = 0) {
  return b("Concat", {b("Sub", {b.number(sum, second), second}), second}, {{"axis", 1}});
}

/// A classifier's outputs: the label with the highest merit, and the transformed scores.
ValueIds classify(Builder& b, const OnnxNode& node, const Tensor& labels, ValueId merits, ValueId scores) {
  const ValueId best = b("ArgMax", {merits}, {{"axis", 1}, {"keepdims", 0}});
  return {b("Gather", {b.constant(labels), best}), transformed(b, scores, transform_of(node))};
}

// Linear models.

ValueId matrix_attribute(Builder& b, const OnnxNode& node, std::string_view name, int64_t rows) {
  const Tensor values = Tensor::of(node.attributes.get<Floats>(name));
  require(rows > 0 && values.size() % rows == 0, "the {} values of '{}' do not make {} rows", values.size(), name,
          rows);
  return b("Transpose", {b.constant(values.reshaped({rows, values.size() / rows}))});
}

ValueId linear_scores(Builder& b, const OnnxNode& node, int64_t count, const Floats& intercepts) {
  const ValueId product = b("MatMul", {float_rows(b, node), matrix_attribute(b, node, "coefficients", count)});
  require(intercepts.size() <= 1 || intercepts.size() == count, "there are {} intercepts for {} scores",
          intercepts.size(), count);
  return intercepts.empty() ? product : b("Add", {product, float_list(b, intercepts)});
}

ValueIds expand_linear_regressor(Builder& b, OnnxNode& node) {
  const auto targets = node.attributes.get<int64_t>("targets", 1);
  const ValueId scores = linear_scores(b, node, targets, node.attributes.get<Floats>("intercepts", {}));
  return {transformed(b, scores, transform_of(node))};
}

ValueIds expand_linear_classifier(Builder& b, OnnxNode& node) {
  node.attributes.find<int64_t>("multi_class");  // How it was trained.
  const Tensor labels = strings_or_ints(node.attributes, "classlabels_strings", "classlabels_ints");
  const auto intercepts = node.attributes.get<Floats>("intercepts", {});
  const bool one_score = labels.size() == 2 && intercepts.size() == 1;
  ValueId scores = linear_scores(b, node, one_score ? 1 : labels.size(), intercepts);
  if (one_score) scores = with_first_class(b, scores);
  return classify(b, node, labels, scores, scores);
}

// Support vector machines.

ValueId svm_kernel(Builder& b, const OnnxNode& node, int64_t vector_count) {
  enum class Kernel : uint8_t { linear, polynomial, radial, sigmoid };
  const auto kernel = node.attributes.choice<Kernel>("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  auto parameters = node.attributes.get<Floats>("kernel_params", {});
  parameters.resize(3);
  const float gamma = parameters[0];
  const ValueId x = float_rows(b, node);
  const ValueId vectors = matrix_attribute(b, node, "support_vectors", vector_count);
  if (kernel == Kernel::radial) {
    return b("Exp", {b("Mul", {b(make_squared_distances(), {x, vectors}), b.number(-gamma, x)})});
  }
  if (kernel == Kernel::linear) return b("MatMul", {x, vectors});
  const ValueId product = b("MatMul", {x, b("Mul", {vectors, b.number(gamma, x)})});
  const ValueId affine = b("Add", {product, b.number(parameters[1], x)});
  return kernel == Kernel::sigmoid ? b("Tanh", {affine}) : b("Pow", {affine, b.number(parameters[2], x)});
}

/// With no support vectors, the coefficients weigh the features themselves.
ValueId svm_without_vectors(Builder& b, OnnxNode& node, int64_t count) {
  for (const auto* unused : {"kernel_type", "kernel_params", "support_vectors", "prob_a", "prob_b"}) {
    node.attributes.remove(unused);
  }
  return linear_scores(b, node, count, node.attributes.get<Floats>("rho", {}));
}

ValueId svm_regression(Builder& b, OnnxNode& node) {
  const auto vector_count = node.attributes.get<int64_t>("n_supports", 0);
  if (vector_count == 0) return svm_without_vectors(b, node, 1);
  const auto rho = node.attributes.get<Floats>("rho", {0});
  require(rho.size() == 1, "expected 1 value of 'rho', got {}", rho.size());
  const ValueId sum = b("MatMul", {svm_kernel(b, node, vector_count), matrix_attribute(b, node, "coefficients", 1)});
  return b("Add", {sum, float_list(b, rho)});
}

ValueIds expand_svm_regressor(Builder& b, OnnxNode& node) {
  ValueId y = svm_regression(b, node);
  if (node.attributes.get<bool>("one_class", false)) {
    y = b("Where", {b("Greater", {y, b.number(0, y)}), b.number(1, y), b.number(-1, y)});
  }
  return {transformed(b, y, transform_of(node))};
}

ValueIds expand_svm_classifier(Builder& b, OnnxNode& node) {
  const Tensor labels = strings_or_ints(node.attributes, "classlabels_strings", "classlabels_ints");
  const Ints counts = node.attributes.get<Ints>("vectors_per_class", {});
  if (std::ranges::all_of(counts, [](int64_t count) { return count == 0; })) {
    const ValueId scores = svm_without_vectors(b, node, labels.size());
    return classify(b, node, labels, scores, scores);
  }
  require(counts.size() == labels.size(), "there are {} labels for {} classes", labels.size(), counts.size());
  const PairwiseSvm svm{.vectors_per_class = counts,
                        .coefficients = node.attributes.get<Floats>("coefficients"),
                        .intercepts = node.attributes.get<Floats>("rho"),
                        .slopes = node.attributes.get<Floats>("prob_a", {}),
                        .offsets = node.attributes.get<Floats>("prob_b", {})};
  const OpPtr decide = make_svm_decisions(svm);  // It checks the counts.
  const ValueId decisions = b(decide, {svm_kernel(b, node, std::reduce(counts.begin(), counts.end()))});
  const ValueId votes = b(make_svm_votes(svm), {decisions});
  if (!svm.slopes.empty()) return classify(b, node, labels, votes, b(make_svm_probabilities(svm), {decisions}));
  return classify(b, node, labels, votes, labels.size() == 2 ? with_first_class(b, decisions) : decisions);
}

// Trees.

ValueId tree_scores(Builder& b, const OnnxNode& node, const TreeDescription& trees) {
  return b(make_tree_scores(trees), {as_rows(b, only_input(node))});
}

ValueIds expand_tree_ensemble(Builder& b, OnnxNode& node) {
  const auto transform = node.attributes.get<int64_t>("post_transform", 0);
  require(transform >= 0 && transform <= 4, "the attribute 'post_transform' is {}, expected 0 to 4", transform);
  const ValueId scores = tree_scores(b, node, read_indexed_trees(node.attributes));
  return {transformed(b, scores, static_cast<ScoreTransform>(transform))};
}

ValueIds expand_tree_regressor(Builder& b, OnnxNode& node) {
  using enum TreeDescription::Aggregate;
  TreeDescription trees = read_named_trees(node.attributes, "target");
  trees.targets = node.attributes.get<int64_t>("n_targets", 1);
  trees.aggregate = std::array{
      sum, average, min, max}[node.attributes.choice<int>("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})];
  return {transformed(b, as_floats(b, tree_scores(b, node, trees)), transform_of(node))};
}

// Exporters give two classes a single score, that of the second, under the id of either. It is a probability if no
// leaf and no transform says otherwise, and else a margin.
ValueIds expand_tree_classifier(Builder& b, OnnxNode& node) {
  const Tensor labels = strings_or_ints(node.attributes, "classlabels_strings", "classlabels_int64s");
  TreeDescription trees = read_named_trees(node.attributes, "class");
  const Ints ids = node.attributes.get<Ints>("class_ids", {});
  const bool one_score = labels.size() == 2 && !ids.empty() && std::ranges::count(ids, ids[0]) == std::ssize(ids);
  if (!one_score) {
    trees.targets = labels.size();
    if (labels.size() == 2 && trees.base_values.size() == 1) trees.base_values.push_back(0);
    const ValueId scores = as_floats(b, tree_scores(b, node, trees));
    return classify(b, node, labels, scores, scores);
  }
  require(ids[0] == 0 || ids[0] == 1, "a leaf votes for class {}, of 2", ids[0]);
  if (trees.base_values.size() == 2) trees.base_values = {trees.base_values[ids[0]]};
  bool is_probability = transform_of(node) == ScoreTransform::none || transform_of(node) == ScoreTransform::probit;
  for (TreeDescription::Node& leaf : trees.nodes) {
    for (TreeDescription::Vote& vote : leaf.votes) {
      vote.target = 0;
      is_probability = is_probability && vote.weight >= 0;
    }
  }
  const ValueId scores = with_first_class(b, as_floats(b, tree_scores(b, node, trees)), is_probability ? 1 : 0);
  return classify(b, node, labels, scores, scores);
}

constexpr std::pair<std::string_view, Expansion> kMlExpansions[] = {
    {"ArrayFeatureExtractor", expand_array_feature_extractor},
    {"Binarizer", expand_binarizer},
    {"FeatureVectorizer", expand_feature_vectorizer},
    {"LinearClassifier", expand_linear_classifier},
    {"LinearRegressor", expand_linear_regressor},
    {"Normalizer", expand_normalizer},
    {"SVMClassifier", expand_svm_classifier},
    {"SVMRegressor", expand_svm_regressor},
    {"Scaler", expand_scaler},
    {"TreeEnsemble", expand_tree_ensemble},
    {"TreeEnsembleClassifier", expand_tree_classifier},
    {"TreeEnsembleRegressor", expand_tree_regressor},
};

}  // namespace

std::span<const std::pair<std::string_view, Expansion>> ml_expansions() { return kMlExpansions; }

}  // namespace tinfer
