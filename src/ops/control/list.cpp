// TensorFlow's tensor lists, under its names and with its inputs. Their facts are those of sequences: the length, and
// what holds of every item. In a run the rules see only the log, of which they know no item's shape, so they rely on a
// length only together with a shape.
#include <algorithm>

#include "inference/unfilled.hpp"
#include "ops/control/body.hpp"
#include "ops/control/list_log.hpp"
#include "ops/control/sequence_rules.hpp"
#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

Dim only_element(Term term) {
  const std::optional<Dims>& elements = term.fact().elements;
  return elements && elements->size() == 1 ? elements->front() : Dim();
}

/// What the list and the input `element_shape`, where -1 is any size, say of each item.
Fact listed_item(const Fact& list, Term element_shape, DType dtype) {
  Fact item{.dtype = dtype, .shape = is_unfilled(list) ? std::nullopt : list.shape};
  const std::optional<Dims>& sizes = element_shape.fact().elements;
  if (!sizes || element_shape.fact().rank() != 1) return item;
  if (!item.shape) item.shape = Dims(sizes->size());
  for (size_t axis = 0; axis < std::min(sizes->size(), item.shape->size()); ++axis) {
    if (!(*item.shape)[axis].known() && (*sizes)[axis].range().low >= 0) (*item.shape)[axis] = (*sizes)[axis];
  }
  return item;
}

/// The shape of an item that was never set, and so holds zeros.
Shape unset_shape(const ListLog& list, const Tensor& element_shape, const std::vector<Tensor>& items) {
  const auto set = std::ranges::find_if(items, &Tensor::defined);
  if (set != items.end()) return set->shape();
  const Tensor& ranked = element_shape.rank() == 1 ? element_shape : list.element_shape();
  const Ints own = list.element_shape().to_vector<int64_t>();
  Shape shape;
  for (int64_t axis = 0; ranked.rank() == 1 && axis < ranked.size(); ++axis) {
    shape.push_back(std::max(integer_at(ranked, axis), axis < std::ssize(own) ? own[axis] : -1));
  }
  const bool known = ranked.rank() == 1 && std::ranges::all_of(shape, [](int64_t size) { return size >= 0; });
  require(known || items.empty(), "an item of the list was never set, and its shape is not known");
  for (int64_t& size : shape) size = std::max<int64_t>(size, 0);
  return shape;
}

class ListOp : public Op {
 public:
  ListOp(std::string_view name, const Attributes& attributes)
      : name_(name), dtype_(attributes.get<DType>("element_dtype")) {}

  std::string_view name() const override { return name_; }

 protected:
  std::string_view name_;
  DType dtype_;
};

/// Inputs: the element shape and the length.
class ListReserve final : public ListOp {
 public:
  using ListOp::ListOp;

  void rules(Rules& r) const override {
    const auto [element_shape, length] = r.inputs<2>();
    r.one_of(element_shape.dtype, kIndices);
    expect_one_integer(r, length);
    r.matches(r.output(), unfilled_list(dtype_, only_element(length)));
  }

  void eval(Context& c) const override {
    c.set_output(0, ListLog::make(Tensor(dtype_, {0}), c.input(0), integer_at(c.input(1), 0)));
  }
};

/// Inputs: the tensor and the element shape.
class ListFromTensor final : public ListOp {
 public:
  using ListOp::ListOp;

  void rules(Rules& r) const override {
    const auto [x, element_shape] = r.inputs<2>();
    r.equal(x.dtype, dtype_);
    r.at_least(x.rank, 1);
    r.one_of(element_shape.dtype, kIndices);
    r.matches(r.output(), sequence_of(slice_fact(x.fact(), 0), x.fact().dim(0)));
  }

  void eval(Context& c) const override {
    c.set_output(0, ListLog::make(c.input(0), c.input(1), c.input(0).shape()[0]));
  }
};

/// Inputs: the list, the position and the element shape. TensorListPopBack has no position, and gives the rest of the
/// list before the item.
class ListGetItem final : public ListOp {
 public:
  using ListOp::ListOp;

  void rules(Rules& r) const override {
    const Fact& list = (pops() ? r.inputs<2>()[0] : r.inputs<3>()[0]).fact();
    const Term element_shape = r.input(r.input_count() - 1);
    r.one_of(element_shape.dtype, kIndices);
    pops() ? r.matches(r.output(), sequence_of(list, max(list.length - 1, 0))) : expect_one_integer(r, r.input(1));
    r.matches(r.output(pops() ? 1 : 0), listed_item(list, element_shape, dtype_));
  }

  void eval(Context& c) const override {
    const ListLog list(c.value(0));
    Tensor item = list.at(pops() ? list.length() - 1 : integer_at(c.input(1), 0));
    if (!item.defined()) item = Tensor::zeros(dtype_, unset_shape(list, c.input(c.input_count() - 1), list.items()));
    require(item.dtype() == dtype_, "the list holds {}, expected {}", item.dtype(), dtype_);
    if (pops()) c.set_output(0, list.without_last());
    c.allocate(pops() ? 1 : 0, item.shape()).assign(item);
  }

 private:
  bool pops() const { return name_ == "TensorListPopBack"; }
};

/// Inputs: the list, the position and the item.
class ListSetItem final : public ListOp {
 public:
  ListSetItem(std::string_view name, const Attributes& attributes)
      : ListOp(name, attributes), grows_(attributes.get<bool>("resize_if_index_out_of_bounds", false)) {}

  void rules(Rules& r) const override {
    const auto [list, position, item] = r.inputs<3>();
    expect_one_integer(r, position);
    r.equal(item.dtype, dtype_);
    const Dim& length = list.fact().length;
    r.matches(r.output(),
              sequence_with(list.fact(), item.fact(), grows_ ? max(length, only_element(position) + 1) : length));
  }

  void eval(Context& c) const override {
    const ListLog list(c.value(0));
    const int64_t position = integer_at(c.input(1), 0);
    const bool extends = grows_ && position >= list.length() && position < kMaxSymbolValue;
    c.set_output(0, list.with(position, c.input(2), extends ? position + 1 : list.length()));
  }

 private:
  bool grows_;
};

/// Inputs: the list, a tensor, and a position for each of its slices. The list grows as needed.
class ListScatter final : public ListOp {
 public:
  using ListOp::ListOp;

  void rules(Rules& r) const override {
    const auto [list, x, positions] = r.inputs<3>();
    r.equal(x.dtype, dtype_);
    r.at_least(x.rank, 1);
    expect_integer_list(r, positions);
    r.equal(positions.shape[0], x.shape[0]);
    Dim length = list.fact().length;
    for (const Dim& position : positions.fact().elements.value_or(Dims(1))) length = max(length, position + 1);
    r.matches(r.output(), sequence_with(list.fact(), slice_fact(x.fact(), 0), length));
  }

  void eval(Context& c) const override {
    const Value source = ListLog::make(c.input(1), c.input(2), c.input(2).size());
    Value result = c.value(0);
    for (int64_t index = 0; index < c.input(2).size(); ++index) {
      const ListLog list(result);
      const int64_t position = std::min(integer_at(c.input(2), index), kMaxSymbolValue);
      result = list.with(position, ListLog(source).at(index), std::max(list.length(), position + 1));
    }
    c.set_output(0, result);
  }
};

class ListLength final : public Op {
 public:
  std::string_view name() const override { return "TensorListLength"; }

  void rules(Rules& r) const override {
    r.matches(r.output(), Fact::tensor(DType::int32, {}));
    r.set_elements(r.output(), {r.inputs<1>()[0].fact().length});
  }

  void eval(Context& c) const override {
    *c.output().data<int32_t>() = static_cast<int32_t>(ListLog(c.value(0)).length());
  }
};

/// Inputs: the list and the element shape. TensorListConcat joins the items along their first axis, and also gives
/// their sizes along it.
class ListStack final : public ListOp {
 public:
  using ListOp::ListOp;

  void rules(Rules& r) const override {
    const auto [list, element_shape] = r.inputs<2>();
    const auto [y, sizes] = r.outputs<2>();
    r.one_of(element_shape.dtype, kIndices);
    r.equal(y.dtype, dtype_);
    r.matches(sizes, Fact::tensor(DType::int64, {list.fact().shape ? list.fact().length : Dim()}));
    if (!list.fact().shape) return r.defer();
    const Fact item = listed_item(list.fact(), element_shape, dtype_);
    const Dim& length = list.fact().length;
    r.matches(y, joins() ? stack_fact(slice_fact(item, 0), 0, item.dim(0) * length) : stack_fact(item, 0, length));
  }

  void eval(Context& c) const override {
    const ListLog list(c.value(0));
    std::vector<Tensor> items = list.items();
    const Shape unset = unset_shape(list, c.input(1), items);
    const Shape slice = joins() && unset.rank() > 0 ? unset.slice(1, unset.rank()) : unset;
    Ints sizes;
    Shape shape{0};
    for (const int64_t size : slice) shape.push_back(size);
    for (Tensor& item : items) {
      if (!item.defined()) item = Tensor::zeros(dtype_, unset);
      const Shape& own = item.shape();
      require(item.dtype() == dtype_ && (joins() ? own.rank() > 0 && own.slice(1, own.rank()) == slice : own == slice),
              "the list holds both {}{} and {}", dtype_, unset, item);
      shape[0] += sizes.emplace_back(joins() ? own[0] : 1);
    }
    std::byte* to = c.allocate(0, shape).raw();
    for (const Tensor& item : items) {
      Tensor::view(dtype_, item.shape(), to).assign(item);
      to += item.bytes();
    }
    if (c.has_output(1)) c.set_output(1, Tensor::of(sizes));
  }

 private:
  bool joins() const { return name_ == "TensorListConcat"; }
};

/// Inputs: the list and the positions. The result is the list of those items.
class ListSelect final : public ListOp {
 public:
  using ListOp::ListOp;

  void rules(Rules& r) const override {
    const auto [list, positions] = r.inputs<2>();
    expect_integer_list(r, positions);
    r.matches(r.output(), sequence_of(list.fact(), positions.fact().dim(0)));
  }

  void eval(Context& c) const override {
    const ListLog list(c.value(0));
    const int64_t count = c.input(1).size();
    Value result = ListLog::make(Tensor(dtype_, {0}), list.element_shape(), count);
    for (int64_t index = 0; index < count; ++index) {
      const Tensor item = list.at(integer_at(c.input(1), index));
      if (item.defined()) result = ListLog(result).with(index, item, count);
    }
    c.set_output(0, result);
  }
};

template <class T>
void add_list_op(Registry& registry, std::string_view name) {
  registry.add<T>(name, name);
}

}  // namespace

void register_list(Registry& registry) {
  add_list_op<ListReserve>(registry, "TensorListReserve");
  add_list_op<ListFromTensor>(registry, "TensorListFromTensor");
  add_list_op<ListGetItem>(registry, "TensorListGetItem");
  add_list_op<ListGetItem>(registry, "TensorListPopBack");
  add_list_op<ListSetItem>(registry, "TensorListSetItem");
  add_list_op<ListScatter>(registry, "TensorListScatter");
  add_list_op<ListStack>(registry, "TensorListStack");
  add_list_op<ListStack>(registry, "TensorListConcat");
  add_list_op<ListSelect>(registry, "TensorListSelect");
  registry.add<ListLength>("TensorListLength");
}

}  // namespace tinfer
