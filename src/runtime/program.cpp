#include "runtime/program.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/error.hpp"
#include "graph/assumptions.hpp"
#include "graph/operand_name.hpp"
#include "inference/polynomial.hpp"
#include "inference/requirements.hpp"
#include "runtime/constants.hpp"

namespace tinfer {
namespace {

ValueId register_at(const std::vector<ValueId>& ids, int index) {
  return index < std::ssize(ids) ? ids[index] : kNoValue;
}

struct FormOrder {
  bool operator()(const Fact* a, const Fact* b) const {
    if (a->dtype != b->dtype) return a->dtype < b->dtype;
    return std::ranges::lexicographical_compare(a->shape.value(), b->shape.value(),
                                                [](const Dim& x, const Dim& y) { return compare(x, y) < 0; });
  }
};

class ProgramBuilder {
 public:
  ProgramBuilder(Graph& graph, ThreadPool& pool, const Backends& backends)
      : graph_(graph), pool_(pool), registers_(graph.value_count(), kNoValue) {
    program_.backends = backends;
  }

  Program build() && {
    program_.assumptions = graph_.assumptions ? graph_.assumptions : std::make_shared<Assumptions>(graph_);
    const std::vector<NodeId> order = graph_.refresh();
    constants_ = compute_constants(graph_, order, pool_);

    for (const ValueId input : graph_.inputs()) program_.inputs.push_back(register_of(input));
    for (const NodeId id : order) {
      if (!graph_.is_fixed(graph_.node(id).output())) add_step(graph_.node(id));
    }
    for (const Graph::Output& output : graph_.outputs()) {
      program_.outputs.push_back(register_of(output.value));
      program_.output_names.push_back(output.name);
    }
    find_half_caches();
    assign_storage();
    assign_forms();
    choose_caches();
    program_.symbol_count = graph_.solver.end_id();
    program_.symbol_sources = graph_.symbol_sources;
    program_.requirements = graph_.solver.requirements();
    program_.plain_requirements = plain_requirements(graph_.solver);
    return std::move(program_);
  }

 private:
  ValueId register_of(ValueId id) {
    if (id == kNoValue) return kNoValue;
    if (registers_[id] != kNoValue) return registers_[id];
    const Edge& edge = graph_.edge(id);
    registers_[id] = static_cast<ValueId>(program_.registers.size());
    Fact fact{
        .kind = edge.fact.kind, .optional = edge.fact.optional, .dtype = edge.fact.dtype, .shape = edge.fact.shape};
    if (fact.shape) {
      std::ranges::replace_if(*fact.shape, [&](const Dim& dim) { return !graph_.solver.is_plannable(dim); }, Dim());
    }
    program_.registers.push_back({.fact = std::move(fact),
                                  .storage = edge.fixed ? Program::Storage::constant : Program::Storage::heap,
                                  .constant = constants_[id],
                                  .root = registers_[id]});
    program_.names.emplace_back(operand_name(edge.name));
    return registers_[id];
  }

  bool is_plannable(ValueId id) const {
    const Fact& fact = graph_.fact(id);
    return id == kNoValue || (fact.is_tensor() && fact.dtype != DType::undefined && fact.shape &&
                              graph_.solver.is_plannable(*fact.shape));
  }

  Program::Mode mode_of(const Node& node) const {
    const auto plannable = [&](ValueId id) { return is_plannable(id); };
    if (!node.settled || !std::ranges::all_of(node.inputs, plannable) ||
        !std::ranges::all_of(node.outputs, plannable)) {
      return Program::Mode::dynamic;
    }
    return node.op->is_view() && node.outputs.size() == 1 ? Program::Mode::view : Program::Mode::planned;
  }

  Program::Subprogram compile_subgraph(const Subgraph& subgraph) {
    if (subgraph.failure) return {.failure = subgraph.failure};
    try {
      Graph graph = *subgraph.graph;
      return {.program = Program::compile(graph, pool_, program_.backends)};
    } catch (const Error& error) {
      return {.failure = error};
    }
  }

  void add_step(const Node& node) {
    Program::Step step{.op = node.op, .mode = mode_of(node), .name = node.name};
    for (const ValueId input : node.inputs) step.inputs.push_back(register_of(input));
    for (const ValueId output : node.outputs) step.outputs.push_back(register_of(output));
    for (const Subgraph& subgraph : node.subgraphs) step.subprograms.push_back(compile_subgraph(subgraph));
    if (step.mode == Program::Mode::planned || !node.subgraphs.empty()) step.reader = node.as<CacheReader>();
    if (step.mode == Program::Mode::view) at(step.outputs[0]).root = at(step.inputs[0]).root;
    for (const auto* ids : {&step.inputs, &step.outputs}) {
      for (const ValueId id : *ids) {
        if (id != kNoValue) at(id).last_step = at(at(id).root).last_step = static_cast<int>(program_.steps.size());
      }
    }
    program_.steps.push_back(std::move(step));
  }

  /// Finds where an input of half floats is widened, extended, and rounded into an output.
  void find_half_caches() {
    std::map<ValueId, Program::Step*> widenings;  // Each by its float32 side.
    std::map<ValueId, Program::Step*> roundings;
    const std::set<ValueId> inputs(program_.inputs.begin(), program_.inputs.end());
    const std::set<ValueId> outputs(program_.outputs.begin(), program_.outputs.end());
    for (Program::Step& step : program_.steps) {
      if (step.mode != Program::Mode::planned || step.op->name() != "Cast") continue;
      const auto joins = [&](ValueId half, const std::set<ValueId>& ports, ValueId wide) {
        return kHalfFloats.contains(at(half).fact.dtype) && at(wide).fact.dtype == DType::float32 &&
               ports.contains(half) && !outputs.contains(wide);
      };
      if (joins(step.inputs[0], inputs, step.outputs[0])) widenings.emplace(step.outputs[0], &step);
      if (joins(step.outputs[0], outputs, step.inputs[0])) roundings.emplace(step.inputs[0], &step);
    }
    for (const Program::Step& step : program_.steps) {
      if (step.reader == nullptr) continue;
      for (const CacheReader::Extension& extension : step.reader->extensions()) {
        const ValueId past = register_at(step.inputs, extension.input);
        const ValueId present = register_at(step.outputs, extension.output);
        if (!widenings.contains(past) || !roundings.contains(present)) continue;
        if (at(widenings[past]->inputs[0]).fact.dtype != at(roundings[present]->outputs[0]).fact.dtype) continue;
        widenings[past]->casts_cache = roundings[present]->casts_cache = true;
        widened_caches_.insert({past, present});
      }
    }
  }

  void assign_storage() {
    const auto end = static_cast<int>(program_.steps.size());
    for (const ValueId id : program_.outputs) at(id).last_step = at(at(id).root).last_step = end;
    for (const Program::Step& step : program_.steps) {
      for (const ValueId id : step.outputs) {
        Program::Register& output = at(id);
        output.planned = step.mode == Program::Mode::planned;
        // What outlives the run belongs to the caller, so it cannot be in the arena.
        const bool fits_arena =
            step.mode == Program::Mode::view
                ? at(output.root).storage == Program::Storage::arena
                : step.mode == Program::Mode::planned && output.last_step < end && output.fact.dtype != DType::string;
        if (fits_arena && !widened_caches_.contains(id)) {
          output.storage = Program::Storage::arena;
        } else if (output.last_step < end) {
          program_.steps[output.last_step].expiring.push_back(id);
        } else {
          program_.lasting.push_back(id);
        }
      }
    }
  }

  void assign_forms() {
    std::map<const Fact*, int, FormOrder> forms;
    for (size_t index = 0; index < program_.steps.size(); ++index) {
      if (program_.steps[index].mode == Program::Mode::dynamic) continue;
      for (const ValueId id : program_.steps[index].outputs) {
        Program::Register& output = at(id);
        const auto [form, is_new] = forms.try_emplace(&output.fact, static_cast<int>(forms.size()));
        if (is_new) program_.forms.push_back({.example = id, .step = static_cast<int>(index)});
        output.form = form->second;
        if (output.storage == Program::Storage::arena && output.root == id) program_.forms[output.form].in_arena = true;
      }
    }
  }

  /// A cache pays where an input of the graph is extended into an output, and nothing needs either of them dense.
  void choose_caches() {
    std::vector<bool> suits(program_.registers.size());
    for (const auto* ids : {&program_.inputs, &program_.outputs}) {
      for (const ValueId id : *ids)
        suits[id] = at(id).storage == Program::Storage::heap && at(id).fact.dtype == DType::float32;
    }
    for (const ValueId id : widened_caches_) suits[id] = true;
    for (Program::Step& step : program_.steps) {
      for (int index = 0; index < std::ssize(step.inputs); ++index) {
        const ValueId id = step.inputs[index];
        if (id == kNoValue || at(id).storage != Program::Storage::heap) continue;
        step.heap_inputs.push_back(index);
        if (!step.takes_cache(index)) suits[id] = false;
      }
    }
    const auto has_suitable = [&](const std::vector<ValueId>& ids, int index) {
      return register_at(ids, index) != kNoValue && suits[ids[index]];
    };
    for (Program::Step& step : program_.steps) {
      if (step.reader == nullptr) continue;
      for (CacheReader::Extension extension : step.reader->extensions()) {
        if (!has_suitable(step.inputs, extension.input) || !has_suitable(step.outputs, extension.output)) continue;
        if (extension.axis < 0) extension.axis += at(step.outputs[extension.output]).fact.rank();
        step.extensions.push_back(extension);
      }
    }
  }

  Program::Register& at(ValueId id) { return program_.registers[id]; }

  Graph& graph_;
  ThreadPool& pool_;
  std::vector<Value> constants_;
  std::vector<ValueId> registers_;
  Program program_;
  std::set<ValueId> widened_caches_;  // The float32 registers between the two casts of a cache.
};

}  // namespace

void Program::expect_inputs(std::span<const size_t> positions, size_t count) const {
  if (count == positions.size()) return;
  std::vector<std::string> quoted;
  quoted.reserve(positions.size());
  for (const size_t position : positions) quoted.push_back("'" + names[inputs[position]] + "'");
  fail("expected {} inputs ({}), got {}", quoted.size(), join(quoted, ", "), count);
}

std::shared_ptr<const Program> Program::compile(Graph& graph, ThreadPool& pool, const Backends& backends) {
  return std::make_shared<const Program>(ProgramBuilder(graph, pool, backends).build());
}

}  // namespace tinfer
