// At run time an optional that has an element is that element, so these only pass values on.

#include "core/error.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

Fact with_optional(const Fact& fact, bool optional) {
  return {.kind = fact.kind, .optional = optional, .dtype = fact.dtype, .shape = fact.shape, .length = fact.length};
}

class MakeOptional final : public Op {
 public:
  explicit MakeOptional(const Attributes& attributes) {
    const std::optional<Ints> type = attributes.find<Ints>("type");
    if (!type) return;
    const bool valid = type->size() == 2 && (*type)[0] > 0 && (*type)[0] <= static_cast<int>(Value::Kind::map) &&
                       (*type)[1] >= 0 && (*type)[1] <= static_cast<int>(kLastDType);
    require(valid, "the attribute 'type' is not a type");
    type_ = {.kind = static_cast<Value::Kind>((*type)[0]), .dtype = static_cast<DType>((*type)[1])};
  }

  std::string_view name() const override { return "Optional"; }
  void rules(Rules& r) const override {
    const Term element = r.inputs<1>(0)[0];
    require(element || type_, "needs an input or the attribute 'type'");
    r.matches(r.output(), with_optional(element ? element.fact() : type_.value(), true));
  }
  void eval(Context& c) const override { c.set_output(0, c.value(0)); }

 private:
  std::optional<Fact> type_;
};

class OptionalHasElement final : public Op {
 public:
  std::string_view name() const override { return "OptionalHasElement"; }
  void rules(Rules& r) const override {
    const Term x = r.inputs<1>(0)[0];
    r.matches(r.output(), Fact::tensor(DType::boolean, {}));
    // A value of which nothing is known yet may still turn out to be an optional.
    if (!x || (!x.fact().optional && x.dtype.get())) r.set_elements(r.output(), {x ? 1 : 0});
  }
  void eval(Context& c) const override { *c.output().data<bool>() = !c.value(0).is_none(); }
};

class OptionalGetElement final : public Op {
 public:
  std::string_view name() const override { return "OptionalGetElement"; }
  void rules(Rules& r) const override { r.matches(r.output(), with_optional(r.inputs<1>()[0].fact(), false)); }
  void eval(Context& c) const override {
    require(!c.value(0).is_none(), "the optional is empty");
    c.set_output(0, c.value(0));
  }
};

}  // namespace

void register_optional(Registry& registry) {
  registry.add<MakeOptional>("Optional");
  registry.add<OptionalHasElement>("OptionalHasElement");
  registry.add<OptionalGetElement>("OptionalGetElement");
}

}  // namespace tinfer
