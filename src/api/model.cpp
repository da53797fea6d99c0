#include "tinfer/model.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "api/describe_graph.hpp"
#include "api/model_state.hpp"
#include "api/prepare.hpp"
#include "core/error.hpp"
#include "graph/provenance.hpp"
#include "runtime/plan.hpp"

namespace tinfer {
namespace {

constexpr int kMaxThreads = 1024;

/// Logs how long each stage of loading took.
class StageLog {
 public:
  explicit StageLog(const LoadOptions& options) : options_(options) {}

  void done(std::string_view stage) {
    const auto now = std::chrono::steady_clock::now();
    const std::chrono::duration<double, std::milli> elapsed = now - std::exchange(last_, now);
    if (options_.log) options_.log(format("{} in {:.1f} ms", stage, elapsed.count()));
  }

 private:
  const LoadOptions& options_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

}  // namespace

int thread_count(int requested) {
  if (requested < 0 || requested > kMaxThreads) {
    fail(ErrorCode::usage, "the number of threads is {}, expected 0 to {}", requested, kMaxThreads);
  }
  return requested == 0 ? default_thread_count() : requested;
}

Model::State::State(std::string file, FunctionRef<LoadedModel()> read, const LoadOptions& options)
    : source(std::move(file)) {
  while_loading(source, options, [&] {
    StageLog log(options);
    LoadedModel loaded = read();
    if (!loaded.unsupported.empty()) throw unsupported_error(loaded);
    Graph& graph = loaded.graph;
    metadata = std::move(loaded.metadata);
    apply_options(graph, options);
    graph.remove_unused();
    log.done(format("read {} nodes", graph.node_count()));

    const std::vector<Error> problems = analyze_and_explain(graph);
    if (!problems.empty()) throw Error(problems.front());
    inputs = describe_inputs(graph);
    outputs = describe_outputs(graph);
    log.done("inferred shapes");

    finish_graph(graph, options);
    if (options.optimize) precision = available_precision(options.precision);
    log.done("optimised");

    ThreadPool pool(thread_count(options.threads));
    program = Program::compile(graph, pool, options.optimize ? options.backends : Backends());
    log.done(format("prepared the weights of {} steps ({} dynamic)", program->steps.size(),
                    std::ranges::count(program->steps, Program::Mode::dynamic, &Program::Step::mode)));
  });
}

Model Model::load(const std::string& path, const LoadOptions& options) {
  const auto read = [&] { return load_model(path, options); };
  return Model(std::make_shared<const State>(path, read, options));
}

Model Model::load(std::span<const std::byte> bytes, const LoadOptions& options) {
  const auto read = [&] { return load_model(bytes, options); };
  return Model(std::make_shared<const State>("", read, options));
}

const std::vector<ValueInfo>& Model::inputs() const { return state_->inputs; }
const std::vector<ValueInfo>& Model::outputs() const { return state_->outputs; }
const std::map<std::string, std::string>& Model::metadata() const { return state_->metadata; }
Precision Model::precision() const { return state_->precision; }

std::vector<std::string> Model::requirements() const { return describe(state_->program->plain_requirements); }

std::vector<Value> order_by_name(const std::vector<ValueInfo>& inputs, const std::map<std::string, Value>& named,
                                 const std::string& source) {
  std::vector<Value> ordered;
  with_errors_in(source, [&] {
    std::vector<const Value*> given(inputs.size());
    std::vector<const ValueInfo*> sorted(inputs.size());
    std::iota(sorted.begin(), sorted.end(), inputs.data());
    std::ranges::sort(sorted, {}, &ValueInfo::name);
    const auto find = [&](const std::string& name) {
      const auto found = std::ranges::lower_bound(sorted, name, {}, &ValueInfo::name);
      return found != sorted.end() && (*found)->name == name ? *found : nullptr;
    };
    for (const auto& [name, value] : named) {
      const ValueInfo* input = find(name);
      if (input == nullptr) input = find(other_spelling(name));
      if (input == nullptr) {
        std::vector<std::string_view> names;
        for (const ValueInfo& info : inputs) names.push_back(info.name);
        fail("there is no input named '{}'; the inputs are {}", name, join(names, ", "));
      }
      require(!std::exchange(given[input - inputs.data()], &value), "input '{}' is given twice", input->name);
    }
    ordered.reserve(inputs.size());
    for (const ValueInfo& info : inputs) {
      const Value* value = given[ordered.size()];
      require(value != nullptr || info.optional, "input '{}' ({}) is missing", info.name, info);
      ordered.push_back(value != nullptr ? *value : Value());
    }
  });
  return ordered;
}

std::vector<Value> Model::order_inputs(const std::map<std::string, Value>& named) const {
  return order_by_name(inputs(), named, state_->source);
}

std::vector<std::optional<Shape>> Model::output_shapes(std::span<const Value> inputs) const {
  std::vector<std::optional<Shape>> shapes;
  with_errors_in(state_->source, [&] {
    const Program& program = *state_->program;
    const Plan plan(program, inputs);
    for (const ValueId id : program.outputs) shapes.push_back(plan.shape_of(program.registers[id].fact));
  });
  return shapes;
}

}  // namespace tinfer
