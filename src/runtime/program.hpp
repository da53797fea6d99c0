// A graph in the form in which it runs: its constants computed, its nodes in order, its values' lifetimes known.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/caches.hpp"
#include "graph/graph.hpp"

namespace tinfer {

using Backends = std::vector<std::shared_ptr<const Backend>>;

/// Immutable, and shared by all runs. It numbers its values anew, as registers, and keeps nothing of the graph.
struct Program {
  enum class Storage : uint8_t {
    constant,
    arena,  ///< At a place in the arena that the plan chooses.
    heap,   ///< Made or bound during a run: an input, an output, strings, or a value whose size depends on data.
  };

  struct Register {
    Fact fact;  ///< With only the sizes that a plan can evaluate.
    Storage storage = Storage::heap;
    Value constant;
    ValueId root = kNoValue;  ///< The register whose memory this one views; itself, if it is no view.
    bool planned = false;     ///< Whether a planned step writes it.
    int form = -1;            ///< If a planned step or a view writes it.
    int last_step = -1;       ///< The last step that needs it or, for a root, one of its views.
  };

  /// A dtype and shape that registers share. A model has far fewer of them than registers, so plans work on these.
  struct Form {
    ValueId example;  ///< The first register that has it.
    int step;         ///< The one that writes that register.
    bool in_arena = false;
  };

  enum class Mode : uint8_t {
    planned,  ///< The plan has its output shapes, and has checked its rules.
    view,     ///< Planned, and with nothing to compute.
    dynamic,  ///< Its rules run on the real inputs.
  };

  struct Subprogram {
    std::shared_ptr<const Program> program;
    std::optional<Error> failure;
  };

  struct Step {
    OpPtr op;
    Mode mode = Mode::dynamic;
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    std::vector<ValueId> expiring;  ///< The heap registers that no later step needs.
    std::vector<int> heap_inputs;   ///< The positions of the inputs that are on the heap, where caches are.
    std::vector<Subprogram> subprograms;
    std::string name;
    const CacheReader* reader = nullptr;  ///< The operator, if it can be given caches.
    /// Those of its extensions whose results are best made as caches.
    std::vector<CacheReader::Extension> extensions;
    bool casts_cache = false;  ///< Whether it is a Cast from a past of half floats, or to such a present.

    bool takes_cache(int input) const { return casts_cache || (reader != nullptr && reader->takes_cache(input)); }
  };

  /// Compiles an analysed graph, and its subgraphs.
  static std::shared_ptr<const Program> compile(Graph& graph, ThreadPool& pool, const Backends& backends = {});

  /// Throws unless `count` is the number of the inputs at these positions.
  void expect_inputs(std::span<const size_t> positions, size_t count) const;

  std::vector<Register> registers;
  std::vector<Form> forms;
  std::vector<std::string> names;  ///< Of the registers.
  std::vector<Step> steps;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<std::string> output_names;
  std::vector<ValueId> lasting;  ///< The heap registers that steps write and that are needed to the end.
  int symbol_count = 0;
  std::vector<Graph::SymbolSource> symbol_sources;
  std::vector<Requirement> requirements;        ///< With the assumptions, in the order in which they were found.
  std::vector<Requirement> plain_requirements;  ///< As a dump shows them.
  std::shared_ptr<const Assumptions> assumptions;
  Backends backends;
};

}  // namespace tinfer
