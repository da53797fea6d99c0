// The one evaluator of decision trees.
#pragma once

#include <cstdint>
#include <vector>

#include "tinfer/op/thread_pool.hpp"

namespace tinfer {

/// Trees as a model states them. Nothing here is trusted: `Forest` checks it.
struct TreeDescription {
  /// Numbered as ONNX's TreeEnsemble does.
  enum class Test : uint8_t { less_equal, less, greater_equal, greater, equal, not_equal, member, leaf };
  enum class Aggregate : uint8_t { average, sum, min, max };

  struct Vote {
    int64_t target;
    double weight;
  };

  struct Node {
    Test test = Test::leaf;
    bool missing_is_true = false;  ///< Whether a NaN passes the test.
    int64_t feature = 0;
    double threshold = 0;
    int64_t if_true = 0;  ///< A position in `nodes`. Several nodes may lead to the same one.
    int64_t if_false = 0;
    std::vector<double> members;
    std::vector<Vote> votes;
  };

  std::vector<Node> nodes;
  std::vector<int64_t> roots;
  int64_t targets = 1;
  Aggregate aggregate = Aggregate::sum;
  std::vector<double> base_values;  ///< One for each target, or none.
};

/// Every kind of test is lowered to the one form `column <= threshold`, where a column is a feature or its negative.
/// A step down a tree is then a load, a comparison and an addition, with no branch to mispredict, and several walks
/// go side by side to hide the latency of the loads: those of several rows, or for a lone row those of several trees.
class Forest {
 public:
  explicit Forest(const TreeDescription& description);

  int64_t tree_count() const { return std::ssize(trees_); }
  int64_t target_count() const { return std::ssize(base_values_); }
  /// The fewest features that a row must have.
  int64_t feature_count() const { return feature_count_; }

  /// Writes `target_count()` scores for each row. `T` is float or double.
  template <class T>
  void score(ThreadPool& pool, const T* x, int64_t rows, int64_t features, T* y) const;

 private:
  class Lowering;

  /// A walk goes on to `next` if the test holds, and else to `next + 1`. A leaf fails it and so leads to itself.
  struct Node {
    float threshold;
    uint32_t column;
    uint32_t next;
    uint32_t first_vote;
  };
  struct Vote {
    double weight;
    uint32_t target;  ///< A leaf without votes has one for the spare target after the last.
    bool is_last;
  };
  struct Tree {
    uint32_t root;
    uint32_t depth;
  };
  struct Column {
    int64_t feature;
    bool negated;
  };

  template <class T>
  void descend(uint32_t* walks, uint32_t depth, const T* columns, int64_t stride) const;
  void count_votes(const uint32_t* leaves, int64_t count, double* totals, int64_t stride) const;
  template <class T>
  void total_rows(const T* columns, int64_t rows, double* totals) const;

  std::vector<Node> nodes_;
  std::vector<double> wide_thresholds_;  // For float64 rows, beside `nodes_`.
  std::vector<Vote> votes_;
  std::vector<Tree> trees_;
  std::vector<Column> columns_{{.feature = 0, .negated = false}};  // Leaves read the first.
  std::vector<double> base_values_;
  TreeDescription::Aggregate aggregate_;
  int64_t feature_count_ = 1;
};

}  // namespace tinfer
