#include "cli/bind_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <random>

#include "cli/elements.hpp"
#include "cli/fit.hpp"
#include "cli/log.hpp"
#include "tinfer/arrays.hpp"
#include "tinfer/error.hpp"

namespace tinfer::cli {
namespace {

/// The port's name with its type, as "'x' (float32[N,3])".
std::string describe_port(const ValueInfo& port) { return fmt::format("'{}' ({})", port.name, to_string(port)); }

bool exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

std::vector<NamedValue> read_file_for(const std::string& path, const ValueInfo& port) {
  if (path.ends_with(".pb") && message_of(port) != PbMessage::tensor) return {load_pb(path, message_of(port))};
  return load_arrays(path, port.dtype);
}

/// Matches files with the inputs, or the outputs, of a model.
class Binder {
 public:
  Binder(const std::vector<ValueInfo>& ports, std::string role)
      : ports_(ports), role_(std::move(role)), values_(ports.size()) {
    for (size_t index = 0; index < ports.size(); ++index) positions_.emplace(ports[index].name, index);
  }

  /// Binds `argument` and returns true if it has the form "name=file".
  bool bind_named(const std::string& argument) {
    if (exists(argument)) return false;
    // Both the name and the path may hold an '='.
    for (size_t sign = argument.find('='); sign != std::string::npos; sign = argument.find('=', sign + 1)) {
      const std::string name = argument.substr(0, sign);
      const std::string path = argument.substr(sign + 1);
      if (const auto index = find(name)) {
        bind(*index, choose(read_file_for(path, ports_[*index]), name, path));
        return true;
      }
      if (exists(path)) reject(fmt::format("no {} is named '{}'", role_, name));
    }
    return false;
  }

  /// Binds each array of the file by its name, or else to the first port that is still free.
  void bind_file(const std::string& path) {
    const auto next = first_free();
    for (const auto& [name, value] : read_file_for(path, next ? ports_[*next] : ValueInfo{})) {
      // numpy.savez numbers the arrays that have no key; the name inside a .pb is often stale.
      const bool nameless = name.empty() || name.starts_with("arr_") || path.ends_with(".pb");
      if (const auto index = find(name)) {
        // Nameless bytes take the dtype that is expected, and that was another port's.
        const bool retype = next != index && value.is_tensor() && value.tensor().dtype() == DType::uint8 &&
                            ports_[*index].dtype > DType::bfloat16 && std::filesystem::is_regular_file(path);
        bind(*index, retype ? choose(read_file_for(path, ports_[*index]), name, path) : value);
      } else if (!nameless) {
        log_warning(fmt::format("{}: ignoring '{}', which is not an {} of the model", path, name, role_));
      } else if (const auto free = first_free()) {
        bind(*free, value);
      } else {
        reject(fmt::format("{}: one {} too many", path, role_));
      }
    }
  }

  void bind_images(const SortedFiles& files, const ImageOptions& options, const Model& model) {
    for (size_t i = 0; i < ports_.size(); ++i) {
      if (!files.images[i].empty()) bind(i, read_images(files.images[i], options, model, i));
    }
  }

  void bind_files(const std::vector<std::string>& files) {
    std::vector<std::string> unnamed;
    for (const std::string& file : files) {
      if (!bind_named(file)) unnamed.push_back(file);
    }
    for (const std::string& file : unnamed) bind_file(file);
  }

  const std::vector<std::optional<Value>>& values() const { return values_; }

 private:
  std::optional<size_t> find(const std::string& name) const {
    auto port = positions_.find(name);
    // TensorFlow's "x" and "x:0" are one tensor.
    const std::string alias = name.ends_with(":0") ? name.substr(0, name.size() - 2) : name + ":0";
    if (port == positions_.end()) port = positions_.find(alias);
    return port == positions_.end() ? std::nullopt : std::optional(port->second);
  }

  std::optional<size_t> first_free() {
    while (bound_before_ < values_.size() && values_[bound_before_]) ++bound_before_;
    return bound_before_ < values_.size() ? std::optional(bound_before_) : std::nullopt;
  }

  static Value choose(const std::vector<NamedValue>& arrays, const std::string& name, const std::string& path) {
    const auto array = arrays.size() == 1 ? arrays.begin() : std::ranges::find(arrays, name, &NamedValue::name);
    if (array != arrays.end()) return array->value;
    throw Error(ErrorCode::invalid, fmt::format("{}: none of its {} arrays is named '{}'", path, arrays.size(), name));
  }

  void bind(size_t index, const Value& value) {
    const std::string& name = ports_[index].name;
    if (values_[index]) throw Error(ErrorCode::usage, fmt::format("{} '{}' is given twice", role_, name));
    values_[index] = value;
  }

  [[noreturn]] void reject(const std::string& problem) const {
    std::string list;
    for (const ValueInfo& port : ports_) list += (list.empty() ? "" : ", ") + describe_port(port);
    throw Error(ErrorCode::invalid, fmt::format("{}; the model has {}", problem, list.empty() ? "none" : list));
  }

  const std::vector<ValueInfo>& ports_;
  std::string role_;
  std::vector<std::optional<Value>> values_;
  std::map<std::string_view, size_t> positions_;
  size_t bound_before_ = 0;
};

/// Floats are standard normal. Integers are 0 or 1, which suits an index and a mask alike. A symbol's size is 1.
Value random_value(const ValueInfo& input, std::mt19937& generator) {
  if (input.kind != Value::Kind::tensor || !input.shape || is_complex(input.dtype)) {
    throw Error(ErrorCode::usage,
                fmt::format("cannot make up input {}: give it a --shape or a file", describe_port(input)));
  }
  Shape shape;
  for (const Dimension& dimension : *input.shape) shape.push_back(dimension.value.value_or(1));
  try {
    Tensor tensor(DType::float32, shape);
    std::normal_distribution<float> normal;
    const bool floating = is_floating(input.dtype);
    for (float& element : tensor.values<float>()) element = floating ? normal(generator) : float(generator() % 2);
    return tensor.cast(input.dtype);
  } catch (const Error& error) {
    throw error.within(fmt::format("cannot make up input '{}'", input.name));
  }
}

}  // namespace

PbMessage message_of(const ValueInfo& info) {
  if (info.optional) return PbMessage::optional;
  if (info.kind == Value::Kind::sequence) return PbMessage::sequence;
  return info.kind == Value::Kind::map ? PbMessage::map : PbMessage::tensor;
}

std::vector<std::optional<Value>> read_values(const std::vector<std::string>& files,
                                              const std::vector<ValueInfo>& ports, const std::string& role) {
  Binder binder(ports, role);
  binder.bind_files(files);
  return binder.values();
}

std::vector<Value> gather_inputs(const Model& model, const InputOptions& options) {
  const SortedFiles files = sort_files(options.files, model);
  Binder binder(model.inputs(), "input");
  binder.bind_images(files, options.images, model);
  binder.bind_files(files.others);
  const auto& given = binder.values();
  std::mt19937 generator(options.seed);
  std::vector<Value> inputs;
  std::string missing;
  for (size_t i = 0; i < given.size(); ++i) {
    const ValueInfo& input = model.inputs()[i];
    if (given[i] && given[i]->is_tensor()) {
      inputs.emplace_back(fit_input(given[i]->tensor(), input, options.fit));
    } else if (given[i] || input.optional) {
      inputs.push_back(given[i].value_or(Value()));
    } else if (options.random) {
      inputs.push_back(random_value(input, generator));
    } else {
      missing += (missing.empty() ? "" : ", ") + describe_port(input);
    }
  }
  if (!missing.empty()) {
    throw Error(ErrorCode::invalid, fmt::format("missing input {}: give a .npy or .npz file, or --random", missing));
  }
  return inputs;
}

std::vector<Value> given_or_random_inputs(const Model& model, InputOptions options) {
  options.random |= options.files.empty();
  return gather_inputs(model, options);
}

void check_array_destination(const std::string& path) {
  if (!path.ends_with(".npy") && !path.ends_with(".npz")) {
    throw Error(ErrorCode::usage, "-o expects a .npy or .npz file, got '" + path + "'");
  }
  check_writable(path);
}

}  // namespace tinfer::cli
