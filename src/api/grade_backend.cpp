#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "api/model_state.hpp"
#include "core/error.hpp"
#include "graph/evaluate.hpp"
#include "ops/offload.hpp"
#include "ops/registry.hpp"

namespace tinfer {
namespace {

/// The error allowed, relative to the sum of the magnitudes of an element's terms.
constexpr float kGradeTolerance = 1e-5F;
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Trial {
  OpPtr op;
  std::vector<Value> inputs;
  std::vector<Value> magnitudes;  ///< Inputs on which no terms cancel.
};

class TrialMaker {
 public:
  explicit TrialMaker(uint32_t seed) : random_(seed) {}

  Trial gemm() {
    const int64_t rows = odd_size();
    const int64_t depth = between(0, 7) == 0 ? between(200, 600) : odd_size();
    const int64_t columns = odd_size();
    const int64_t transpose_a = between(0, 1);
    const int64_t transpose_b = between(0, 1);
    Trial trial{Registry::builtin().create("MatMul", {{"transA", transpose_a}, {"transB", transpose_b}})};
    add_input(trial, transpose_a ? Shape{depth, rows} : Shape{rows, depth}, true);
    add_input(trial, transpose_b ? Shape{columns, depth} : Shape{depth, columns}, true);
    return trial;
  }

  Trial convolution() {
    const int64_t rank = std::array{1, 2, 2, 2, 3}[between(0, 4)];
    const int64_t groups = between(0, 1) == 0 ? 1 : between(2, 5);
    // Half are plain, for the backends that take no others.
    const int64_t longest_step = between(0, 1) == 0 ? 1 : 3;
    const int64_t inputs = between(1, 9);
    Shape x{between(1, 3), groups * inputs};
    Shape w{groups * between(1, 9), inputs};
    Ints strides;
    Ints dilations;
    Ints pads(2 * rank);
    const int64_t square = between(0, 3);
    for (int64_t axis = 0; axis < rank; ++axis) {
      w.push_back(square > 0 ? square : between(1, 5));
      strides.push_back(between(1, longest_step));
      dilations.push_back(between(1, longest_step));
      for (const int64_t side : {axis, rank + axis}) pads[side] = between(0, w[-1] - 1);
      x.push_back((w[-1] - 1) * dilations.back() + between(1, rank == 3 ? 5 : 13));
    }
    Trial trial{Registry::builtin().create(
        "Conv", {{"group", groups}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}})};
    add_input(trial, x, true);
    // Weights stay finite, so that it does not matter whether padding is multiplied or skipped.
    add_input(trial, w, false);
    if (between(0, 1) == 0) add_input(trial, {w[0]}, false);
    return trial;
  }

  Trial batch_norm() {
    const int64_t channels = odd_size();
    Trial trial{Registry::builtin().create("BatchNormalization", {{"epsilon", between(0, 1) == 0 ? 1e-5F : 0.25F}})};
    add_input(trial, {between(1, 3), channels, odd_size()}, true);
    for (int parameter = 0; parameter < 4; ++parameter) add_input(trial, {channels}, false);
    for (float& mean : trial.magnitudes[3].tensor().values<float>()) mean = -mean;
    trial.inputs[4] = trial.magnitudes[4];  // The variance.
    return trial;
  }

 private:
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }

  /// Sizes around the widths of vectors and tiles.
  int64_t odd_size() { return std::array{1, 1, 2, 3, 5, 7, 8, 15, 16, 17, 31, 33, 64, 67}[between(0, 13)]; }

  /// Values in [-1, 1]. The zeros among them catch a backend that skips `0 * infinity`.
  void add_input(Trial& trial, const Shape& shape, bool may_be_special) {
    Tensor values(DType::float32, shape);
    Tensor magnitudes(DType::float32, shape);
    const std::span<float> elements = values.values<float>();
    for (float& value : elements) {
      value = between(0, 9) == 0 ? 0 : static_cast<float>(between(-1'000'000, 1'000'000)) / 1e6F;
    }
    std::ranges::transform(elements, magnitudes.data<float>(), [](float value) { return std::abs(value); });
    if (may_be_special && between(0, 3) == 0) {
      for (const float special : {kNan, kInfinity, -kInfinity}) elements[between(0, values.size() - 1)] = special;
    }
    trial.inputs.emplace_back(values);
    trial.magnitudes.emplace_back(magnitudes);
  }

  std::mt19937 random_;
};

/// Gives an output that is full of NaN, between margins that show a write outside it.
class GuardedOutput final : public Environment {
 public:
  using Environment::Environment;

  Tensor make_tensor(DType dtype, const Shape& shape) override {
    memory_.assign(shape.product() + 2 * kMargin, kMarginValue);
    std::fill(memory_.begin() + kMargin, memory_.end() - kMargin, kNan);
    return Tensor::view(dtype, shape, memory_.data() + kMargin);
  }

  bool margins_hold() const {
    const auto is_intact = [](float value) { return value == kMarginValue; };
    return std::all_of(memory_.begin(), memory_.begin() + kMargin, is_intact) &&
           std::all_of(memory_.end() - kMargin, memory_.end(), is_intact);
  }

 private:
  static constexpr int64_t kMargin = 256;
  static constexpr float kMarginValue = 12345;

  std::vector<float> memory_;
};

bool agrees(float actual, float expected, float magnitude) {
  if (std::isnan(expected)) return std::isnan(actual);
  return actual == expected || std::abs(actual - expected) <= kGradeTolerance * magnitude;
}

/// Throws at the first fault.
void check_trial(const Trial& trial, const Op& offloaded, const Tensor& expected, ThreadPool& pool) {
  std::vector<Value> values = trial.inputs;
  std::vector<ValueId> ids(values.size() + 1);
  std::iota(ids.begin(), ids.end(), 0);
  values.emplace_back();
  GuardedOutput environment(pool);
  evaluate_in_place(offloaded, environment, values, std::span(ids).first(trial.inputs.size()), std::span(ids).last(1));
  require(environment.margins_hold(), "it wrote outside its output");

  const Tensor magnitudes = evaluate(*trial.op, trial.magnitudes, pool);
  for (int64_t index = 0; index < expected.size(); ++index) {
    const float actual = values.back().tensor().data<float>()[index];
    const float wanted = expected.data<float>()[index];
    require(agrees(actual, wanted, magnitudes.data<float>()[index]), "element {} is {}, expected {}", index, actual,
            wanted);
  }
}

void grade_trial(const Trial& trial, const std::shared_ptr<const Backend>& backend, ThreadPool& pool,
                 BackendGrade& grade) {
  const Tensor expected = evaluate(*trial.op, trial.inputs, pool);
  Facts facts;
  for (const Value& input : trial.inputs) facts.push_back(Fact::of(input));
  ++grade.offered;
  try {
    const OpPtr offloaded = offload(trial.op, facts, Fact::of(expected), backend);
    if (!offloaded) return;
    ++grade.accepted;
    check_trial(trial, *offloaded, expected, pool);
  } catch (const Error& error) {
    const std::string details = trial.op->details();
    grade.failures.push_back(format("{} of {}{}{}: {}", trial.op->name(), join(facts, ", "),
                                    details.empty() ? "" : ", ", details, error.what()));
  }
}

}  // namespace

BackendGrade grade_backend(const std::shared_ptr<const Backend>& backend, const GradeOptions& options) {
  if (!backend) fail(ErrorCode::usage, "the backend is null");
  ThreadPool pool(thread_count(options.threads));
  TrialMaker maker(options.seed);
  BackendGrade grade;
  for (int round = 0; round < options.tasks; ++round) {
    for (const Trial& trial : {maker.gemm(), maker.convolution(), maker.batch_norm()}) {
      grade_trial(trial, backend, pool, grade);
    }
  }
  return grade;
}

}  // namespace tinfer
