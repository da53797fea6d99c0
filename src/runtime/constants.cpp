#include "runtime/constants.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <thread>

#include "core/arithmetic.hpp"
#include "core/limits.hpp"
#include "core/memory.hpp"
#include "core/poison.hpp"
#include "core/watch.hpp"
#include "graph/evaluate.hpp"
#include "graph/text_size.hpp"
#include "runtime/folding_cost.hpp"

namespace tinfer {
namespace {

/// Nodes that share large values. Groups are independent, so each goes to one thread, and each weight passes through
/// that thread's cache from the file to its packed form.
struct ConstantGroup {
  std::vector<NodeId> nodes;
  size_t bytes = 0;  ///< Of all their outputs: a measure of the work.
};

/// When a group is evaluated. Those with the largest temporaries come first, while most of the weights' memory is still
/// untouched, so that loading needs little more than the loaded model does.
enum class Stage : uint8_t {
  dominant,  ///< It would hold up the others, so it has all the threads to itself.
  large,
  small,
  table,  ///< Dominant, but read straight into place, as embeddings are.
};

Stage stage_of(const ConstantGroup& group, size_t bytes_per_thread) {
  constexpr size_t kLargeBytes = size_t{5} << 20;
  if (group.bytes > bytes_per_thread / 4) return group.nodes.size() == 1 ? Stage::table : Stage::dominant;
  return group.bytes > kLargeBytes ? Stage::large : Stage::small;
}

/// Less work than this is done before another thread has started.
constexpr size_t kMinParallelBytes = size_t{1} << 19;
/// The C allocator serves smaller temporaries well.
constexpr size_t kMinTemporaryBytes = size_t{64} << 10;

/// Memory for weights on their way to another form. New pages cost more than reading and packing do, so each thread
/// keeps to a few blocks, in huge pages; and unlike the C allocator's, they go back to the system after loading.
class TemporaryBlocks {
 public:
  std::shared_ptr<std::byte> take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    auto& blocks = blocks_[std::this_thread::get_id()];
    const auto is_free = [](const auto& entry) { return entry.second.use_count() == 1; };
    auto block = std::find_if(blocks.lower_bound(bytes), blocks.end(), is_free);
    if (block == blocks.end()) {
      std::erase_if(blocks, is_free);
      if (bytes > kBlockStep / 8) bytes = ceil_div(std::min(bytes, kMaxAllocation + 1), kBlockStep) * kBlockStep;
      block = blocks.emplace(bytes, allocate_lasting(bytes));
    }
    poison(block->second.get(), block->first);
    return block->second;
  }

  void clear() { blocks_.clear(); }

 private:
  static constexpr int64_t kBlockStep = 2 << 20;  // A huge page.

  std::mutex mutex_;
  std::map<std::thread::id, std::multimap<size_t, std::shared_ptr<std::byte>>> blocks_;  // By thread and size.
};

class ConstantEvaluator {
 public:
  ConstantEvaluator(const Graph& graph, const std::vector<NodeId>& order)
      : graph_(graph), values_(graph.value_count()), kept_(graph.value_count()), readers_left_(graph.value_count()) {
    for (const Graph::Output& output : graph.outputs()) kept_[output.value] = graph.is_fixed(output.value);
    // Backwards, so that a node is known to be needed before its inputs are looked at.
    for (auto id = order.rbegin(); id != order.rend(); ++id) note_needs(*id);
    std::ranges::reverse(nodes_);
  }

  std::vector<Value> run(ThreadPool& pool) && {
    check_folding_cost(graph_, nodes_, kept_);
    place_kept_values();
    const std::vector<ConstantGroup> groups = form_groups();
    size_t total = 0;
    for (const ConstantGroup& group : groups) total += group.bytes;
    ThreadPool this_thread;
    ThreadPool& threads = total < kMinParallelBytes ? this_thread : pool;
    for (const Stage stage : {Stage::dominant, Stage::large, Stage::small, Stage::table}) {
      std::vector<const ConstantGroup*> due;
      for (const ConstantGroup& group : groups) {
        if (stage_of(group, total / threads.threads()) == stage) due.push_back(&group);
      }
      if (stage == Stage::dominant || stage == Stage::table) {
        for (const ConstantGroup* group : due) evaluate_group(*group, threads);
      } else {
        threads.for_each(std::ssize(due), [&](int64_t index, Scratch&) { evaluate_group(*due[index], threads); });
      }
      temporaries_.clear();
    }
    return std::move(values_);
  }

 private:
  void note_needs(NodeId id) {
    const Node& node = graph_.node(id);
    const bool fixed = graph_.is_fixed(node.output());
    if (fixed && is_given(node.output())) {
      values_[node.output()] = graph_.fact(node.output()).constant;
      return;
    }
    const auto is_needed = [&](ValueId output) { return kept_[output] || readers_left_[output] > 0; };
    if (fixed && std::ranges::none_of(node.outputs, is_needed)) return;
    if (fixed) nodes_.push_back(id);
    if (fixed && node.op->is_view() && kept_[node.output()]) kept_[node.inputs[0]] = true;
    for (const ValueId input : node.inputs) {
      if (!graph_.is_fixed(input)) continue;
      kept_[input] = kept_[input] || !fixed;
      readers_left_[input] += fixed ? 1 : 0;
    }
  }

  // One block holds the weights in the order of their use, so that it gets huge pages and streams well.
  void place_kept_values() {
    std::vector<std::pair<ValueId, size_t>> offsets;
    size_t total = 0;
    for (const NodeId id : nodes_) {
      if (graph_.node(id).op->is_view()) continue;
      for (const ValueId output : graph_.node(id).outputs) {
        const size_t bytes = kept_[output] ? static_bytes(graph_.fact(output)) : 0;
        if (bytes == 0) continue;
        offsets.emplace_back(output, total);
        total += round_up(static_cast<int64_t>(std::min(bytes, kMaxAllocation + 1)), kAlignment);
        if (kPoisonsMemory) total += kAlignment;
      }
    }
    const std::shared_ptr<std::byte> block = allocate_lasting(total);
    poison(block.get(), total);
    for (const auto& [id, offset] : offsets) place(id, block, offset);
  }

  std::vector<ConstantGroup> form_groups() const {
    std::vector<NodeId> leaders(graph_.node_count());
    std::iota(leaders.begin(), leaders.end(), 0);
    const auto leader = [&](NodeId id) {
      while (leaders[id] != id) id = leaders[id] = leaders[leaders[id]];
      return id;
    };
    for (const NodeId id : nodes_) {
      for (const ValueId input : graph_.node(id).inputs) {
        if (input != kNoValue && !is_given(input)) leaders[leader(id)] = leader(graph_.edge(input).producer);
      }
    }
    std::map<NodeId, size_t> positions;
    std::vector<ConstantGroup> groups;
    for (const NodeId id : nodes_) {
      const auto [position, is_new] = positions.try_emplace(leader(id), groups.size());
      if (is_new) groups.emplace_back();
      ConstantGroup& group = groups[position->second];
      group.nodes.push_back(id);
      for (const ValueId output : graph_.node(id).outputs) group.bytes += static_bytes(graph_.fact(output));
    }
    return groups;
  }

  // Whether the value comes from analysis, and not from evaluating its node here.
  bool is_given(ValueId id) const {
    return graph_.producer(id)->outputs.size() == 1 && graph_.fact(id).constant.defined();
  }

  void evaluate_group(const ConstantGroup& group, ThreadPool& pool) {
    for (const NodeId id : group.nodes) evaluate_node(graph_.node(id), pool);
  }

  void place_temporary(ValueId id) {
    const size_t bytes = static_bytes(graph_.fact(id));
    if (kept_[id] || bytes < kMinTemporaryBytes) return;
    place(id, temporaries_.take(bytes), 0);
  }

  void place(ValueId id, const std::shared_ptr<std::byte>& block, size_t offset) {
    const Fact& fact = graph_.fact(id);
    values_[id] = Tensor::view(fact.dtype, fact.static_shape().value(), block.get() + offset, block);
    unpoison(block.get() + offset, static_bytes(fact));
  }

  void check_folded_text(const Node& node) const {
    const Fact& fact = graph_.fact(node.output());
    if (fact.dtype != DType::string || !fact.static_shape()) return;
    const int64_t count = Tensor::view(fact.dtype, fact.static_shape().value(), nullptr).size();
    check_limit(&Limits::folded_bytes, expected_text_bytes(values_, node.inputs, count),
                "loading would compute about {} bytes of text");
  }

  void evaluate_node(const Node& node, ThreadPool& pool) {
    watch_.check();
    try {
      if (!node.op->is_view()) place_temporary(node.output());
      check_folded_text(node);
      Environment environment(pool);
      evaluate_in_place(*node.op, environment, values_, node.inputs, node.outputs);
    } catch (const Error& error) {
      throw error.within(to_string(node));
    }
    for (const ValueId input : node.inputs) {
      if (input != kNoValue && !is_given(input) && --readers_left_[input] == 0 && !kept_[input]) values_[input] = {};
    }
  }

  const Graph& graph_;
  Watch& watch_ = Watch::current();
  std::vector<NodeId> nodes_;
  std::vector<Value> values_;
  std::vector<bool> kept_;
  std::vector<int> readers_left_;
  TemporaryBlocks temporaries_;
};

}  // namespace

std::vector<Value> compute_constants(const Graph& graph, const std::vector<NodeId>& order, ThreadPool& pool) {
  return ConstantEvaluator(graph, order).run(pool);
}

}  // namespace tinfer
