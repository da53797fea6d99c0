#include <map>
#include <stop_token>

#include "api/c/boundary.hpp"
#include "tinfer/session.hpp"

using namespace tinfer;
using namespace tinfer::c;

struct tinfer_stop {
  std::stop_source source;
};

struct tinfer_session {
  Session session;
  double timeout_seconds = 0;
};

namespace {

void run_into_handles(tinfer_session& handle, std::span<const Value> inputs, std::span<tinfer_value*> outputs,
                      const tinfer_stop* stop) {
  std::vector<Value> values;
  values.reserve(outputs.size());
  for (const tinfer_value* output : outputs) values.emplace_back(output != nullptr ? output->value.tensor() : Tensor());
  handle.session.run_into(inputs, values,
                          {.stop = stop != nullptr ? stop->source.get_token() : std::stop_token(),
                           .timeout_seconds = handle.timeout_seconds});

  // All are made before any is handed out, so that a failure leaves the caller nothing to free.
  std::vector<std::unique_ptr<tinfer_value>> made;
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index] == nullptr)
      made.push_back(std::make_unique<tinfer_value>(tinfer_value{std::move(values[index])}));
  }
  auto next = made.begin();
  for (tinfer_value*& output : outputs) {
    if (output == nullptr) output = (next++)->release();
  }
}

Session make_session(const tinfer_model* model, const tinfer_session_options* options,
                     std::vector<StateBinding> state) {
  const auto [threads, memory_limit, log] = options != nullptr ? *options : tinfer_session_options{};
  return Session(model_of(model),
                 {.threads = threads, .memory_limit = memory_limit, .log = sink_of(log), .state = std::move(state)});
}

}  // namespace

tinfer_status tinfer_stop_create(tinfer_stop** stop) {
  return create(stop, [] { return std::stop_source(); });
}

tinfer_status tinfer_stop_request(tinfer_stop* stop) {
  return guarded([&] { given(stop, "stop")->source.request_stop(); });
}

void tinfer_stop_free(tinfer_stop* stop) { delete stop; }

tinfer_status tinfer_session_create(const tinfer_model* model, const tinfer_session_options* options,
                                    tinfer_session** session) {
  return create(session, [&] { return make_session(model, options, {}); });
}

tinfer_status tinfer_session_create_with_state(const tinfer_model* model, const tinfer_session_options* options,
                                               const tinfer_binding* bindings, size_t binding_count,
                                               tinfer_session** session) {
  return create(session, [&] {
    std::vector<StateBinding> state;
    for (const tinfer_binding& binding : given(bindings, binding_count, "bindings")) {
      state.push_back({.output = given(binding.output, "a binding's output"),
                       .input = given(binding.input, "a binding's input"),
                       .keep_if_empty = binding.keep_if_empty != 0});
    }
    return make_session(model, options, bindings != nullptr ? state : find_state(model_of(model)));
  });
}

void tinfer_session_free(tinfer_session* session) { delete session; }

tinfer_status tinfer_session_run(tinfer_session* session, tinfer_value* const* inputs, size_t input_count,
                                 tinfer_value** outputs, size_t output_count, const tinfer_stop* stop) {
  return guarded([&] {
    run_into_handles(*given(session, "session"), values_of(inputs, input_count),
                     given(outputs, output_count, "outputs"), stop);
  });
}

tinfer_status tinfer_session_run_named(tinfer_session* session, const char* const* names, tinfer_value* const* inputs,
                                       size_t input_count, tinfer_value** outputs, size_t output_count,
                                       const tinfer_stop* stop) {
  return guarded([&] {
    const Session& runner = given(session, "session")->session;
    const std::vector<Value> values = values_of(inputs, input_count);
    std::map<std::string, Value> named;
    for (const char* name : given(names, input_count, "names")) {
      const bool is_new = named.emplace(given(name, "an input's name"), values[named.size()]).second;
      require(is_new, "input '{}' is given twice", name);
    }
    run_into_handles(*session, runner.order_inputs(named), given(outputs, output_count, "outputs"), stop);
  });
}

tinfer_status tinfer_session_set_timeout(tinfer_session* session, double seconds) {
  return guarded([&] { given(session, "session")->timeout_seconds = given_timeout(seconds); });
}

tinfer_status tinfer_session_get_state(const tinfer_session* session, const char* input, tinfer_value** value) {
  return create(value, [&] { return given(session, "session")->session.state(given(input, "input")); });
}

tinfer_status tinfer_session_set_state(tinfer_session* session, const char* input, const tinfer_value* value) {
  return guarded(
      [&] { given(session, "session")->session.set_state(given(input, "input"), given(value, "value")->value); });
}

tinfer_status tinfer_session_reset_state(tinfer_session* session) {
  return guarded([&] { given(session, "session")->session.reset_state(); });
}

tinfer_status tinfer_session_memory_held(const tinfer_session* session, size_t* bytes) {
  return guarded([&] { *given(bytes, "bytes") = given(session, "session")->session.memory_held(); });
}

tinfer_status tinfer_session_release_memory(tinfer_session* session) {
  return guarded([&] { given(session, "session")->session.release_memory(); });
}
