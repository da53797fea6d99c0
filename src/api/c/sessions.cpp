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
  Model model;
  Session session;
};

namespace {

void run_into_handles(Session& session, std::span<const Value> inputs, std::span<tinfer_value*> outputs,
                      const tinfer_stop* stop) {
  std::vector<Value> values;
  values.reserve(outputs.size());
  for (const tinfer_value* output : outputs) values.emplace_back(output != nullptr ? output->value.tensor() : Tensor());
  session.run_into(inputs, values, {.stop = stop != nullptr ? stop->source.get_token() : std::stop_token()});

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
  return create(session, [&] {
    const auto [threads, memory_limit, log] = options != nullptr ? *options : tinfer_session_options{};
    return tinfer_session{
        model_of(model),
        Session(model_of(model), {.threads = threads, .memory_limit = memory_limit, .log = sink_of(log)})};
  });
}

void tinfer_session_free(tinfer_session* session) { delete session; }

tinfer_status tinfer_session_run(tinfer_session* session, tinfer_value* const* inputs, size_t input_count,
                                 tinfer_value** outputs, size_t output_count, const tinfer_stop* stop) {
  return guarded([&] {
    run_into_handles(given(session, "session")->session, values_of(inputs, input_count),
                     given(outputs, output_count, "outputs"), stop);
  });
}

tinfer_status tinfer_session_run_named(tinfer_session* session, const char* const* names, tinfer_value* const* inputs,
                                       size_t input_count, tinfer_value** outputs, size_t output_count,
                                       const tinfer_stop* stop) {
  return guarded([&] {
    const Model& model = given(session, "session")->model;
    const std::vector<Value> values = values_of(inputs, input_count);
    std::map<std::string, Value> named;
    for (const char* name : given(names, input_count, "names")) {
      const bool is_new = named.emplace(given(name, "an input's name"), values[named.size()]).second;
      require(is_new, "input '{}' is given twice", name);
    }
    run_into_handles(session->session, model.order_inputs(named), given(outputs, output_count, "outputs"), stop);
  });
}

tinfer_status tinfer_session_memory_held(const tinfer_session* session, size_t* bytes) {
  return guarded([&] { *given(bytes, "bytes") = given(session, "session")->session.memory_held(); });
}

tinfer_status tinfer_session_release_memory(tinfer_session* session) {
  return guarded([&] { given(session, "session")->session.release_memory(); });
}
