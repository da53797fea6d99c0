#include "loaders/builder.hpp"

#include "core/error.hpp"
#include "ops/constant.hpp"
#include "ops/registry.hpp"

namespace tinfer {
namespace {

class UnsupportedOp final : public Op {
 public:
  explicit UnsupportedOp(std::string_view name) : name_(name) {}

  std::string_view name() const override { return name_; }
  std::string details() const override { return "unsupported"; }
  void rules(Rules& /*r*/) const override {}
  void eval(Context& /*c*/) const override { fail(ErrorCode::unsupported, "the operator {} is not supported", name_); }
  bool is_pure() const override { return false; }
  bool has_rules() const override { return false; }

 private:
  std::string name_;
};

}  // namespace

ValueIds Builder::add_node(OpPtr op, ValueIds inputs, int output_count, std::vector<Subgraph> subgraphs) {
  return graph_.node(graph_.add_node(name_, std::move(op), std::move(inputs), output_count, std::move(subgraphs)))
      .outputs;
}

ValueIds Builder::add(std::string_view op, ValueIds inputs, const Attributes& attributes, int output_count,
                      std::vector<Subgraph> subgraphs) {
  const Registry& registry = Registry::builtin();
  if (!registry.contains(op)) return add_unsupported(op, std::move(inputs), output_count, std::move(subgraphs));
  OpPtr made = registry.create(op, attributes);
  expect_all_read(attributes);
  return add_node(std::move(made), std::move(inputs), output_count, std::move(subgraphs));
}

ValueId Builder::operator()(std::string_view op, ValueIds inputs, const Attributes& attributes) {
  return add(op, std::move(inputs), attributes, 1).front();
}

ValueId Builder::operator()(OpPtr op, ValueIds inputs) { return add_node(std::move(op), std::move(inputs)).front(); }

ValueIds Builder::add_unsupported(std::string_view op, ValueIds inputs, int output_count,
                                  std::vector<Subgraph> subgraphs) {
  has_unsupported_ = true;
  return add_node(make_op<UnsupportedOp>(op), std::move(inputs), output_count, std::move(subgraphs));
}

ValueId Builder::constant(const Tensor& tensor) { return (*this)(make_op<Constant>(tensor)); }

const Tensor* Builder::find_constant(ValueId value) const {
  const Node* node = graph_.producer(value);
  while (node != nullptr && node->op->name() == "Identity") node = graph_.producer(node->input(0));
  const Constant* constant = node != nullptr ? node->as<Constant>() : nullptr;
  return constant != nullptr ? &constant->tensor() : nullptr;
}

ValueId Builder::number(double value, ValueId like) {
  return (*this)("CastLike", {constant(Tensor::scalar(value)), like});
}

ValueId Builder::cast(ValueId value, DType dtype) {
  return (*this)("Cast", {value}, {{"to", static_cast<int64_t>(dtype)}});
}

ValueId Builder::reshape_like(ValueId value, ValueId like) {
  return (*this)("Reshape", {value, (*this)("Shape", {like})}, {{"allowzero", 1}});
}

bool is_repeatable(const Graph& graph, ValueId value) {
  return graph.is_fixed(value) && graph.producer(value)->inputs.empty() && graph.producer(value)->outputs.size() == 1;
}

void expect_all_read(const Attributes& attributes) {
  const Strings unread = attributes.unread();
  if (unread.empty()) return;
  fail(ErrorCode::unsupported, "unknown attribute{} '{}'", unread.size() > 1 ? "s" : "", join(unread, "', '"));
}

}  // namespace tinfer
