// TensorFlow 1 has no subgraphs. A Switch sends its input to one of its outputs, only the nodes that this reaches
// run, and a Merge passes on whichever of its inputs arrives. A loop is a cycle of those, in a frame of its own.
#include <graph_def.pb.h>

#include <algorithm>

#include "core/error.hpp"
#include "loaders/tensorflow/body.hpp"

namespace tinfer {
namespace {

constexpr int64_t kMaxBranchEdges = 5'000'000;

void make_identity(TfNode& node, TfTensor input) {
  node.op = "Identity";
  node.inputs = {input};
}

/// A loop's variable is Merge(Enter(first), NextIteration(next)). Switch(that, LoopCond) leads to its Exit or into the
/// body. What the loop only reads comes through an Enter alone.
class LoopRaiser {
 public:
  explicit LoopRaiser(TfBody& body) : nodes_(body.nodes) {}

  void run() {
    for_each("Merge", &LoopRaiser::add_variable);
    for_each("Enter", &LoopRaiser::add_invariant);
    for_each("Switch", &LoopRaiser::add_condition);
    for_each("Exit", &LoopRaiser::add_exit);
    // A Switch now has a single output.
    const auto redirect = [&](TfTensor& tensor) { tensor.index = switches_.contains(tensor.node) ? 0 : tensor.index; };
    for (TfNode& node : nodes_) {
      std::ranges::for_each(node.inputs, redirect);
      for (TfRegion& region : node.regions) std::ranges::for_each(region.results, redirect);
    }
  }

 private:
  void for_each(std::string_view op, void (LoopRaiser::*add)(int)) {
    for (int id = 0; id < std::ssize(nodes_); ++id) {
      if (nodes_[id].op == op) (this->*add)(id);
    }
  }

  void add_variable(int merge) {
    if (nodes_[merge].inputs.size() != 2) return;
    int enter = nodes_[merge].inputs[0].node;
    int next = nodes_[merge].inputs[1].node;
    if (nodes_[enter].op == "NextIteration") std::swap(enter, next);
    if (nodes_[enter].op != "Enter" || nodes_[next].op != "NextIteration") return;
    add_parameter(enter, merge, nodes_[next].input(0));
    nodes_[enter].op = "Identity";
  }

  void add_invariant(int enter) { add_parameter(enter, enter, {.node = enter}); }

  void add_parameter(int enter, int parameter, TfTensor next) {
    const int id = loop_of(enter);
    TfNode& loop = nodes_[id];
    exits_[parameter] = {.node = id, .index = static_cast<int>(loop.inputs.size())};
    loop.inputs.push_back(nodes_[enter].input(0));
    loop.controls.insert(loop.controls.end(), nodes_[enter].controls.begin(), nodes_[enter].controls.end());
    for (TfRegion& region : loop.regions) region.parameters.push_back({.node = parameter});
    loop.regions[1].results.push_back(next);
    nodes_[parameter] = {.name = nodes_[parameter].name, .op = TfNode::kParameter, .def = nodes_[parameter].def};
  }

  int loop_of(int enter) {
    const tf::AttrValue* frame = nodes_[enter].attribute("frame_name");
    require(frame != nullptr, "node '{}' (Enter) names no frame", nodes_[enter].name);
    const auto [entry, is_new] = loops_.emplace(frame->s(), nodes_.size());
    if (is_new) {
      nodes_.push_back({.name = frame->s(), .op = "While", .def = &tf::NodeDef::default_instance(), .regions{{}, {}}});
    }
    return entry->second;
  }

  void add_condition(int id) {
    const TfNode& condition = nodes_[nodes_[id].input(1).node];
    if (condition.op != "LoopCond") return;
    const TfTensor variable = nodes_[id].input(0);
    require(exits_.contains(variable.node), "node '{}' (Switch) reads no variable of a loop", nodes_[id].name);
    switches_[id] = exits_[variable.node];
    nodes_[switches_[id].node].regions[0].results = {condition.input(0)};
    make_identity(nodes_[id], variable);
  }

  void add_exit(int id) {
    const auto exit = switches_.find(nodes_[id].input(0).node);
    require(exit != switches_.end(), "node '{}' (Exit) reads no Switch of a loop", nodes_[id].name);
    make_identity(nodes_[id], exit->second);
    nodes_[id].controls.clear();
  }

  std::vector<TfNode>& nodes_;
  std::map<std::string_view, int> loops_;  // By the frame's name.
  std::map<int, TfTensor> exits_;          // The While's output for each parameter,
  std::map<int, TfTensor> switches_;       // and for each Switch.
};

/// Makes each Merge an If or Case of its own, whose branches reach back to the Switch nodes that feed them.
class BranchRaiser {
 public:
  explicit BranchRaiser(TfBody& body) : body_(body), nodes_(body.nodes), guards_(nodes_.size()) {}

  void run() {
    for (const int id : body_.order()) {
      TfNode& node = nodes_[id];
      bool in_loop = node.op == TfNode::kParameter;
      const auto follow = [&](TfTensor tensor, Guard guard) {
        if (guard.depth > guards_[id].depth) guards_[id] = guard;
        in_loop = in_loop || in_loop_.contains(tensor.node);
      };
      for (const TfTensor input : node.inputs) follow(input, guard_of(input));
      for (const int control : node.controls) follow({.node = control}, guards_[control]);
      if (node.op == "Merge") raise_merge(id);
      if (in_loop) in_loop_.insert(id);
      node.nested = in_loop || guards_[id].depth > 0 || is_switch(node);
    }
  }

 private:
  /// The innermost branch that something is in: that of this output of a Switch.
  struct Guard {
    TfTensor outlet;
    int depth = 0;
  };

  static bool is_switch(const TfNode& node) { return node.op == "Switch" || node.op == "_SwitchN"; }

  Guard guard_of(TfTensor tensor) const {
    const Guard& around = guards_[tensor.node];
    return is_switch(nodes_[tensor.node]) ? Guard{.outlet = tensor, .depth = around.depth + 1} : around;
  }

  void raise_merge(int id) {
    TfNode& merge = nodes_[id];
    if (merge.inputs.size() == 1) return make_identity(merge, merge.inputs[0]);
    const Guard guard = guards_[id];
    if (guard.depth == 0) return;
    const TfNode& selector = nodes_[guard.outlet.node];
    const bool is_if = selector.op == "Switch";
    std::vector<TfRegion> branches(merge.inputs.size());
    for (const TfTensor input : merge.inputs) {
      const Guard own = guard_of(input);
      const size_t branch = is_if ? 1 - own.outlet.index : own.outlet.index;
      // Any other Merge stays as it is, and is reported as unsupported if the outputs need it.
      if (own.depth != guard.depth || branch >= branches.size() || !branches[branch].results.empty()) return;
      branches[branch].results = {input};
    }
    const TfTensors outside = read_from_outside(merge.inputs, guard.depth);
    for (TfRegion& branch : branches) branch.parameters = outside;
    merge.op = is_if ? "If" : "Case";
    merge.inputs = {selector.input(1)};
    merge.inputs.insert(merge.inputs.end(), outside.begin(), outside.end());
    merge.regions = std::move(branches);
    guards_[id] = guards_[guard.outlet.node];
  }

  TfTensors read_from_outside(TfTensors pending, int depth) {
    TfTensors outside;
    std::set<TfTensor> seen;
    while (!pending.empty()) {
      if (++edges_ > kMaxBranchEdges) fail(ErrorCode::limit, "the branches have over {} edges", kMaxBranchEdges);
      const TfTensor tensor = pending.back();
      pending.pop_back();
      if (!seen.insert(tensor).second) continue;
      const TfTensors& inputs = nodes_[tensor.node].inputs;
      if (guard_of(tensor).depth < depth) {
        outside.push_back(tensor);
      } else {
        pending.insert(pending.end(), inputs.begin(), inputs.end());
      }
    }
    return outside;
  }

  const TfBody& body_;
  std::vector<TfNode>& nodes_;
  std::vector<Guard> guards_;
  std::set<int> in_loop_;
  int64_t edges_ = 0;
};

}  // namespace

void raise_control_flow(TfBody& body) {
  if (std::ranges::find(body.nodes, "Merge", &TfNode::op) == body.nodes.end()) return;
  LoopRaiser(body).run();
  BranchRaiser(body).run();
}

}  // namespace tinfer
