#include "fuzz/driver.hpp"

#include <array>
#include <limits>
#include <optional>
#include <vector>

#include "tinfer/inspect.hpp"
#include "tinfer/limits.hpp"
#include "tinfer/model.hpp"
#include "tinfer/session.hpp"

namespace tinfer::fuzz {
namespace {

constexpr int64_t kMostInputElements = 1 << 15;
constexpr double kLoadSeconds = 1;
constexpr double kRunSeconds = 0.05;
constexpr Limits kSmallLimits{.tensor_bytes = 1 << 18,
                              .memory_bytes = 8 << 20,
                              .expanded_nodes = 2000,
                              .folded_bytes = 1 << 20,
                              .folded_work = 1 << 24,
                              .decompressed_bytes = 1 << 20,
                              .image_pixels = 1 << 14};

/// What one run is given.
struct Trial {
  int64_t free_size;  ///< For each size that the model leaves open.
  std::array<double, 7> elements;
  DType key_dtype;  ///< Of a map.
};

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::array kTrials{
    Trial{.free_size = 4, .elements = {1, 0, 1, 1, 0, 2, 1}, .key_dtype = DType::string},
    Trial{.free_size = 1, .elements = {-1, 3, kInfinity, 0, kNan, -1e30, 1e9}, .key_dtype = DType::int64},
};

LoadOptions small_options(bool optimize, Precision precision = Precision::f32) {
  LoadOptions options;
  options.optimize = optimize;
  options.precision = precision;
  options.threads = 1;
  options.timeout_seconds = kLoadSeconds;
  return options;
}

/// There is none if it would be too large to be quick.
std::optional<Tensor> make_tensor(const ValueInfo& info, const Trial& trial) {
  Shape shape;
  double count = 1;
  for (const Dimension& size : info.shape.value_or(std::vector<Dimension>(2))) {
    shape.push_back(size.value.value_or(trial.free_size));
    count *= static_cast<double>(shape[-1]);
  }
  if (count > kMostInputElements) return std::nullopt;
  Tensor tensor(DType::float64, shape);
  size_t next = 0;
  for (double& element : tensor.values<double>()) element = trial.elements[next++ % trial.elements.size()];
  return tensor.cast(info.dtype == DType::undefined ? DType::float32 : info.dtype);
}

/// Copying reads each element, so the sanitizer sees an output that is smaller than it claims, or already freed.
void read_all(const Value& value) {
  if (value.is_tensor()) value.tensor().copy();
  if (value.kind() != Value::Kind::sequence) return;
  for (const Value& item : value.items()) read_all(item);
}

Value make_value(const ValueInfo& info, const Tensor& tensor, const Trial& trial) {
  if (info.kind == Value::Kind::sequence) return Value::sequence({tensor, tensor});
  if (info.kind != Value::Kind::map) return tensor;
  const Tensor values = tensor.reshaped({tensor.size()});
  return Value::map(values.cast(trial.key_dtype), values);
}

void run_trial(Session& session, const Trial& trial) {
  std::vector<Value> inputs;
  for (const ValueInfo& info : session.inputs()) {
    const std::optional<Tensor> tensor = make_tensor(info, trial);
    if (!tensor) return;
    inputs.push_back(make_value(info, *tensor, trial));
  }
  for (const Value& output : session.run(inputs, {.timeout_seconds = kRunSeconds})) read_all(output);
}

template <class Source>
void exercise(const Source& source, Precision precision) {
  if (!accepts([&] { inspect(source, small_options(false)); })) return;
  for (const bool optimize : {false, true}) {
    const bool loaded = accepts([&] {
      Session session(Model::load(source, small_options(optimize, precision)), {.threads = 1});
      for (const Trial& trial : kTrials) accepts([&] { run_trial(session, trial); });
    });
    if (!loaded) return;
  }
}

}  // namespace

void exercise_model(std::span<const std::byte> bytes) {
  // The file's size chooses, so that a finding repeats.
  exercise(bytes, bytes.size() % 4 == 0 ? Precision::bf16 : Precision::f32);
}

void exercise_model(const std::string& path) { exercise(path, Precision::f32); }

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls it, once.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  set_limits(kSmallLimits);
  return 0;
}

}  // namespace tinfer::fuzz
