#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tinfer/operator_set.hpp"
#include "tinfer/precision.hpp"
#include "tinfer/value.hpp"

namespace tinfer {

class Backend;

/// A size or count: an integer, or an expression over the model's symbols.
struct Dimension {
  std::optional<int64_t> value;
  std::string text;  ///< The integer, a Python expression such as "(H+1)//2", or "?".
};

/// What is known of a value before a run. For a sequence, `dtype` and `shape` describe its items.
struct ValueInfo {
  std::string name;  ///< Empty for a value that the model does not name.
  Value::Kind kind = Value::Kind::tensor;
  bool optional = false;
  DType dtype = DType::undefined;
  std::optional<std::vector<Dimension>> shape;  ///< Empty if the rank is unknown.
};

/// The type and shape, as "float32[N,3,224,224]".
TINFER_API std::string to_string(const ValueInfo& info);

/// The names of the optimizer's passes, in the order in which they run.
TINFER_API std::vector<std::string> optimizer_passes();

struct LoadOptions {
  /// With `false`, the graph runs as written, on plain kernels.
  bool optimize = true;
  /// Optimizer passes to leave out, by name.
  std::vector<std::string> skip_passes;
  /// Threads that read and pack the weights; 0 for all that the process may use.
  int threads = 0;
  /// Any values of the model, by name, to compute in place of its own outputs: the way to an intermediate tensor.
  /// What they do not depend on is neither loaded nor run.
  std::vector<std::string> outputs;
  /// Shapes that replace the declared ones of inputs. Each size is an integer or a symbol's name.
  std::map<std::string, std::vector<std::string>> shapes;
  /// Values for symbols in the inputs' shapes.
  std::map<std::string, int64_t> sizes;
  /// Receives a line on each stage of loading.
  std::function<void(const std::string&)> log;
  /// The application's own operators.
  OperatorSet operators;
  /// Each heavy node is offered to these in order, and the CPU takes what all decline (<tinfer/backend.hpp>).
  /// The plain path, without `optimize`, offers nothing.
  std::vector<std::shared_ptr<const Backend>> backends;
  /// It takes effect only with `optimize`, and if the CPU has it. `Model::precision` tells whether it did.
  Precision precision = Precision::f32;
  /// Tensors of a TensorFlow graph, by name, that become inputs. What only they depend on is neither loaded nor run.
  std::vector<std::string> inputs;
  /// Which signature of a SavedModel or TFLite file to load; empty for "serving_default".
  std::string signature;
  /// Loading that takes longer fails with `ErrorCode::limit`; 0 for no timeout. It is looked at between nodes.
  double timeout_seconds = 0;
};

/// A model that is ready to run. It is immutable, cheap to copy and safe to share between threads, and it does not
/// need its file once it is loaded.
class TINFER_API Model {
 public:
  /// Reads, checks and optimises a model. Like all of this interface, it reports any failure by throwing Error.
  static Model load(const std::string& path, const LoadOptions& options = {});
  /// The bytes are needed only during the call. They cannot refer to external weights.
  static Model load(std::span<const std::byte> bytes, const LoadOptions& options = {});

  /// Names, dtypes and inferred shapes. `inspect` gives the same for every other tensor.
  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  /// The format, producer, opsets and the model's own key-value pairs.
  const std::map<std::string, std::string>& metadata() const;
  /// The precision that is in effect.
  Precision precision() const;
  /// What the inputs' sizes must satisfy, as Python expressions such as "S <= 512". Each run checks them.
  std::vector<std::string> requirements() const;

  /// Inputs by name, put in the order of `inputs`. An optional one may be left out.
  std::vector<Value> order_inputs(const std::map<std::string, Value>& named) const;

  /// The shapes that the outputs have for such inputs, without a run. No element is read, so the inputs may be views
  /// of null. There is no shape for an output that is not a tensor, or whose shape only a run can tell.
  std::vector<std::optional<Shape>> output_shapes(std::span<const Value> inputs) const;

 private:
  friend class GraphBuilder;
  friend class Session;
  struct State;

  explicit Model(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace tinfer
