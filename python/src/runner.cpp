#include "runner.hpp"

#include <unistd.h>

#include <algorithm>

#include "tinfer/error.hpp"
#include "without_gil.hpp"

namespace tinfer::python {
namespace {

nb::dict positions_by_name(const std::vector<ValueInfo>& values) {
  nb::dict positions;
  for (size_t index = 0; index < values.size(); ++index) positions[to_str(values[index].name)] = index;
  return positions;
}

size_t position_of(nb::handle name, const nb::dict& positions, const char* role) {
  if (PyObject* position = PyDict_GetItemWithError(positions.ptr(), name.ptr())) return PyLong_AsSize_t(position);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  // To TensorFlow, "x:0" is "x".
  if (nb::isinstance<nb::str>(name)) {
    const nb::object node = name.attr("removesuffix")(":0");
    if (positions.contains(node)) return nb::cast<size_t>(positions[node]);
  }
  const nb::object names = nb::str(", ").attr("join")(positions);
  throw Error(ErrorCode::invalid,
              to_bytes(nb::str("there is no {0} named {1!r}; the {0}s are {2}").format(role, name, names)));
}

nb::dict as_dict(nb::handle feed) {
  if (nb::isinstance<nb::dict>(feed)) return nb::borrow<nb::dict>(feed);
  if (!nb::hasattr(feed, "keys")) throw nb::type_error("the inputs must be a mapping from their names");
  nb::dict copy;
  if (PyDict_Update(copy.ptr(), feed.ptr()) != 0) throw nb::python_error();
  return copy;
}

SessionOptions with_state(SessionOptions options, const Model& model, nb::handle bindings) {
  const std::vector<StateBinding> usual = find_state(model);
  if (bindings.is_none()) {
    if (usual.empty()) throw Error(ErrorCode::usage, "no output is named like state for an input: give the bindings");
    options.state = usual;
    return options;
  }
  for (const auto& [output, input] : as_dict(bindings)) {
    StateBinding& binding = options.state.emplace_back(StateBinding{to_bytes(output), to_bytes(input)});
    const auto same = std::ranges::find(usual, binding.input, &StateBinding::input);
    binding.keep_if_empty = same != usual.end() && same->keep_if_empty;
  }
  return options;
}

/// Runs Python's signal handlers, which only the main thread does. What one raises, as Ctrl-C's does, is left pending.
bool has_signal_handler_raised() {
  if (gettid() != getpid()) return false;
  const nb::gil_scoped_acquire gil;
  return PyErr_CheckSignals() != 0;
}

std::vector<Value> run_interruptibly(const Signature::Run& run, const std::vector<Value>& inputs,
                                     const Stopper* stopper) {
  RunOptions options{.should_stop = has_signal_handler_raised};
  if (stopper != nullptr) {
    options.stop = stopper->source.get_token();
    options.timeout_seconds = stopper->timeout_seconds;
  }
  try {
    return run(inputs, options);
  } catch (const Error&) {
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    throw;
  }
}

}  // namespace

Signature::Signature(std::vector<ValueInfo> inputs, const std::vector<ValueInfo>& outputs)
    : inputs_(std::move(inputs)),
      input_positions_(positions_by_name(inputs_)),
      output_positions_(positions_by_name(outputs)) {}

const ValueInfo& Signature::input(nb::handle name) const {
  return inputs_[position_of(name, input_positions_, "input")];
}

nb::list Signature::call(const Run& run, nb::handle output_names, nb::handle feed, const Stopper* stopper) const {
  const std::vector<size_t> wanted = find_outputs(output_names);
  std::vector<nb::object> lenders;
  const std::vector<Value> outputs = run_interruptibly(run, read_inputs(feed, lenders), stopper);
  nb::list results;
  for (const size_t position : wanted) results.append(to_object(outputs[position]));
  if (wanted.empty()) {
    for (const Value& output : outputs) results.append(to_object(output));
  }
  return results;
}

std::vector<Value> Signature::read_inputs(nb::handle feed, std::vector<nb::object>& lenders) const {
  std::vector<Value> inputs(inputs_.size());
  for (const auto& [name, given] : as_dict(feed)) {
    const size_t position = position_of(name, input_positions_, "input");
    // The reference keeps the object alive if converting it runs Python code.
    inputs[position] = to_value(nb::borrow(given), inputs_[position], lenders);
  }
  for (size_t position = 0; position < inputs_.size(); ++position) {
    const ValueInfo& info = inputs_[position];
    if (inputs[position].is_none() && !info.optional) {
      throw Error(ErrorCode::invalid, "input '" + info.name + "' (" + to_string(info) + ") is missing");
    }
  }
  return inputs;
}

std::vector<size_t> Signature::find_outputs(nb::handle names) const {
  std::vector<size_t> positions;
  if (names.is_none()) return positions;
  if (nb::isinstance<nb::str>(names)) throw nb::type_error("the output names must be a list or None, not a string");
  for (const nb::handle name : names) positions.push_back(position_of(name, output_positions_, "output"));
  return positions;
}

Runner::Runner(Model model, int threads, size_t memory_limit)
    : model_(std::move(model)),
      options_{.threads = threads, .memory_limit = memory_limit},
      signature_(model_.inputs(), model_.outputs()) {}

nb::list Runner::run(nb::handle output_names, nb::handle feed, const Stopper* stopper) {
  const auto run = [this](const auto& inputs, const auto& options) { return run_without_gil(inputs, options); };
  return signature_.call(run, output_names, feed, stopper);
}

std::vector<Value> Runner::run_without_gil(const std::vector<Value>& inputs, const RunOptions& options) {
  if (idle_.empty()) idle_.push_back(std::make_unique<Session>(model_, options_));
  const auto give_back = [this](Session* session) { idle_.emplace_back(session); };
  const std::unique_ptr<Session, decltype(give_back)> session(idle_.back().release(), give_back);
  idle_.pop_back();
  const WithoutGil released;
  return session->run(inputs, options);
}

StatefulRunner::StatefulRunner(const Runner& runner, nb::handle bindings)
    : options_(with_state(runner.options_, runner.model_, bindings)),
      session_(runner.model_, options_),
      signature_(session_.inputs(), session_.outputs()),
      whole_signature_(runner.signature_) {}

nb::list StatefulRunner::run(nb::handle output_names, nb::handle feed, const Stopper* stopper) {
  const auto run = [this](const auto& inputs, const auto& options) {
    const WithoutGil released;
    return session_.run(inputs, options);
  };
  return signature_.call(run, output_names, feed, stopper);
}

nb::dict StatefulRunner::bindings() const {
  nb::dict inputs_by_output;
  for (const StateBinding& binding : options_.state) inputs_by_output[to_str(binding.output)] = to_str(binding.input);
  return inputs_by_output;
}

void StatefulRunner::set_state(nb::handle input, nb::handle value) {
  std::vector<nb::object> lenders;
  session_.set_state(to_bytes(input),
                     value.is_none() ? Value() : to_value(value, whole_signature_.input(input), lenders));
}

}  // namespace tinfer::python
