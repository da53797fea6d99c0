#include "tinfer/operator_set.hpp"

#include "core/error.hpp"
#include "core/foreign.hpp"
#include "tinfer/op.hpp"

namespace tinfer {
namespace {

/// An application's operator in a graph. The domain in its name keeps the optimizer, which knows built-in operators
/// by theirs, from taking it for one.
class ForeignOp final : public Op {
 public:
  ForeignOp(std::string name, OpPtr op) : name_(std::move(name)), op_(std::move(op)) {}

  std::string_view name() const override { return name_; }
  void rules(Rules& r) const override { call(&Op::rules, r); }
  void eval(Context& c) const override {
    const Scratch::Frame frame(c.pool().scratch());
    call(&Op::eval, c);
  }
  std::string details() const override { return call(&Op::details); }
  Dim flops(const Facts& inputs, const Facts& outputs) const override { return call(&Op::flops, inputs, outputs); }
  bool moves(int input) const override { return call(&Op::moves, input); }
  bool is_view() const override { return call(&Op::is_view); }
  bool is_pure() const override { return call(&Op::is_pure); }
  bool has_rules() const override { return call(&Op::has_rules); }

 private:
  template <class Result, class... Parameters>
  Result call(Result (Op::*method)(Parameters...) const, std::type_identity_t<Parameters>... arguments) const {
    return call_foreign([&] { return (*op_.*method)(arguments...); });
  }

  std::string name_;
  OpPtr op_;
};

std::string qualified_name(std::string_view domain, std::string_view name) {
  return std::string(domain.empty() ? "ai.onnx" : domain).append(".").append(name);
}

}  // namespace

OperatorSet OperatorSet::with(std::string_view domain, std::string_view name, OpFactory factory) const {
  const std::string key = qualified_name(domain, name);
  if (!factory) fail(ErrorCode::usage, "the operator {} has no factory", key);
  if (contains(domain, name)) fail(ErrorCode::usage, "the operator {} is registered twice", key);
  OperatorSet larger = *this;
  larger.factories_.emplace(key, std::move(factory));
  return larger;
}

bool OperatorSet::contains(std::string_view domain, std::string_view name) const {
  return !factories_.empty() && factories_.contains(qualified_name(domain, name));
}

OpPtr OperatorSet::create(std::string_view domain, std::string_view name, const Attributes& attributes) const {
  const std::string key = qualified_name(domain, name);
  if (!contains(domain, name)) fail(ErrorCode::unsupported, "there is no operator named {}", key);
  OpPtr op = call_foreign([&] { return factories_.at(key)(attributes); });
  if (!op) fail(ErrorCode::usage, "the factory of {} made no operator", key);
  return make_op<ForeignOp>(key, std::move(op));
}

}  // namespace tinfer
