// The extension module tinfer._core, whose types are in tinfer/_core.pyi.

#include <variant>

#include "augment.hpp"
#include "dataset.hpp"
#include "describe.hpp"
#include "images.hpp"
#include "runner.hpp"
#include "tinfer/limits.hpp"
#include "without_gil.hpp"

namespace tinfer::python {
namespace {

using namespace nb::literals;

/// Calls `read` without the GIL, on a model's path (a str) or its content (bytes).
auto read_source(nb::handle source, const auto& read) {
  std::variant<std::string, std::span<const std::byte>> argument;
  if (nb::bytes content; nb::try_cast(source, content)) {
    argument = std::as_bytes(std::span(content.c_str(), content.size()));
  } else {
    argument = to_bytes(source);
  }
  const WithoutGil released;
  return std::visit(read, argument);
}

/// From the class of the same name in tinfer/_options.py.
LoadOptions to_load_options(nb::handle given) {
  LoadOptions options{.optimize = is_true(given.attr("optimize")),
                      .threads = to_integer<int>(given.attr("threads")),
                      .precision = is_true(given.attr("bf16")) ? Precision::bf16 : Precision::f32};
  options.timeout_seconds = to_number<double>(given.attr("timeout_seconds"), "a number of seconds");
  options.signature = to_bytes(given.attr("signature"));
  for (const nb::handle name : given.attr("inputs")) options.inputs.push_back(to_bytes(name));
  for (const nb::handle name : given.attr("outputs")) options.outputs.push_back(to_bytes(name));
  for (const nb::handle name : given.attr("skip_passes")) options.skip_passes.push_back(to_bytes(name));
  for (const auto& [name, shape] : nb::dict(given.attr("shapes"))) {
    std::vector<std::string>& sizes = options.shapes[to_bytes(name)];
    for (const nb::handle size : shape) sizes.push_back(to_bytes(nb::str(size)));
  }
  for (const auto& [name, size] : nb::dict(given.attr("sizes")))
    options.sizes[to_bytes(name)] = to_integer<int64_t>(size);
  return options;
}

Model load(nb::handle source, nb::handle given) {
  const LoadOptions options = to_load_options(given);
  return read_source(source, [&](const auto& model) { return Model::load(model, options); });
}

nb::object inspect_source(nb::handle source, nb::handle given) {
  const LoadOptions options = to_load_options(given);
  return describe(read_source(source, [&](const auto& model) { return inspect(model, options); }));
}

nb::object declarations(nb::handle source) {
  return describe(read_source(source, [](const auto& model) { return read_declarations(model); }));
}

nb::list list_passes() {
  nb::list names;
  for (const std::string& name : optimizer_passes()) names.append(to_str(name));
  return names;
}

void set_terminate(Stopper& stopper, bool terminate) {
  if (terminate) {
    stopper.source.request_stop();
  } else if (stopper.source.stop_requested()) {
    stopper.source = {};
  }
}

nb::dict get_limits() {
  nb::dict values;
  for (const LimitInfo& info : limit_table()) values[info.name] = limits().*info.member;
  return values;
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object exception = describe(error);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

void define(nb::module_& module) {
  import_numpy();
  nb::set_leak_warnings(false);  // A session that a daemon thread still holds at exit is no fault.
  nb::register_exception_translator(translate_error);
  module.attr("version") = TINFER_VERSION;
  module.def("inspect", inspect_source).def("read_declarations", declarations).def("optimizer_passes", list_passes);
  module.def("get_limits", get_limits, "The value of each limit, by name.");
  module.def(
      "set_limit", [](nb::handle name, nb::handle value) { set_limit(to_bytes(name), to_integer<uint64_t>(value)); },
      "name"_a, "value"_a, "Sets one of the limits, for the whole process.");
  define_images(module);
  define_datasets(module);
  define_augmentations(module);

  nb::class_<Model>(module, "Model")
      .def_static("load", load)
      .def("is_bf16", [](const Model& model) { return model.precision() == Precision::bf16; })
      .def("inputs", [](const Model& model) { return describe(model.inputs()); })
      .def("outputs", [](const Model& model) { return describe(model.outputs()); });

  nb::class_<Stopper>(module, "RunOptions")
      .def(nb::init<>())
      .def_rw("timeout_seconds", &Stopper::timeout_seconds)
      .def_prop_rw("terminate", [](const Stopper& stopper) { return stopper.source.stop_requested(); }, set_terminate);

  nb::class_<Runner>(module, "Runner")
      .def(nb::init<Model, int, size_t>())
      .def("run", &Runner::run, "output_names"_a.none(), "input_feed"_a, "run_options"_a = nb::none(),
           "Runs the model on inputs given by name, and returns the named outputs, or all of them for None.")
      .def("release_memory", &Runner::release_memory, "Gives back the working memory and threads of finished runs.");

  nb::class_<StatefulRunner>(module, "StatefulSession",
                             "Runs the model of a session, and gives outputs of each run to inputs of the next.")
      .def(nb::init<const Runner&, nb::handle>(), "session"_a, "bindings"_a = nb::none())
      .def("run", &StatefulRunner::run, "output_names"_a.none(), "input_feed"_a, "run_options"_a = nb::none(),
           "As InferenceSession.run, without the inputs and outputs that are bound.")
      .def_prop_ro("bindings", &StatefulRunner::bindings, "The name of the input that each bound output goes to.")
      .def("get_state", &StatefulRunner::state, "input_name"_a, "A copy of what the next run will get for this input.")
      .def("set_state", &StatefulRunner::set_state, "input_name"_a, "value"_a.none())
      .def("reset_state", &StatefulRunner::reset_state, "Starts a new sequence.")
      .def("memory_held", &StatefulRunner::memory_held, "The bytes of its working memory and its caches.");
}

}  // namespace
}  // namespace tinfer::python

NB_MODULE(_core, module) { tinfer::python::define(module); }
