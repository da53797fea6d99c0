// TensorFlow's tensor lists, which its loops read from and write to. See ops/control/list.cpp.
#include "loaders/tensorflow/translation.hpp"

namespace tinfer {
namespace {

Attributes list_dtype(const TensorFlowNode& n) {
  return {{"element_dtype", static_cast<int64_t>(n.attributes.get<DType>("element_dtype"))}};
}

ValueIds same_list_op(Builder& b, TensorFlowNode& n) { return {b(n.op, n.inputs, list_dtype(n))}; }

ValueId reserve_list(Builder& b, const TensorFlowNode& n, ValueId element_shape, ValueId length) {
  return b("TensorListReserve", {element_shape, length}, list_dtype(n));
}

ValueIds empty_list(Builder& b, TensorFlowNode& n) { return {reserve_list(b, n, n.input(0), b.ints({0}))}; }

ValueId set_list_item(Builder& b, const TensorFlowNode& n, ValueIds inputs, bool grows) {
  Attributes attributes = list_dtype(n);
  attributes.set("resize_if_index_out_of_bounds", int64_t{grows});
  return b("TensorListSetItem", std::move(inputs), attributes);
}

ValueIds list_set_item(Builder& b, TensorFlowNode& n) {
  return {set_list_item(b, n, n.inputs, n.attributes.get<bool>("resize_if_index_out_of_bounds", false))};
}

ValueIds list_length(Builder& b, TensorFlowNode& n) { return {b("TensorListLength", {n.input(0)})}; }

ValueIds list_push_back(Builder& b, TensorFlowNode& n) {
  return {set_list_item(b, n, {n.input(0), list_length(b, n)[0], n.input(1)}, true)};
}

ValueIds list_pop_back(Builder& b, TensorFlowNode& n) { return b.add(n.op, n.inputs, list_dtype(n), 2); }

ValueIds list_gather(Builder& b, TensorFlowNode& n) {
  const ValueId selected = b("TensorListSelect", {n.input(0), n.input(1)}, list_dtype(n));
  return {b("TensorListStack", {selected, n.input(2)}, list_dtype(n))};
}

ValueIds list_concat(Builder& b, TensorFlowNode& n) {
  return b.add("TensorListConcat", {n.input(0), n.input(1)}, list_dtype(n), 2);
}

ValueIds scatter_into_list(Builder& b, TensorFlowNode& n) { return {b("TensorListScatter", n.inputs, list_dtype(n))}; }

ValueIds scatter_into_new_list(Builder& b, TensorFlowNode& n) {
  const ValueId zero = b.ints({0});
  const ValueId length = n.has_input(3) ? b("Max", {as_int64(b, n.input(3)), zero}) : zero;
  return {b("TensorListScatter", {reserve_list(b, n, n.input(2), length), n.input(0), n.input(1)}, list_dtype(n))};
}

/// TensorFlow 1's array is a handle, and a "flow" that orders the accesses. Here the flow is the list, and the handle
/// only says whether it grows.
ValueIds tensor_array(Builder& b, TensorFlowNode& n) {
  n.attributes.set("element_dtype", n.attributes.get<int64_t>(n.attributes.has("T") ? "T" : "dtype", 1));
  const ValueId element_shape = n.attributes.has("element_shape") ? b.ints(n.attributes.get<Ints>("element_shape"))
                                                                  : b.constant(Tensor::scalar(-1));
  if (n.op == "TensorArrayV3") {
    return {b.ints({n.attributes.get<int64_t>("dynamic_size", 0)}), reserve_list(b, n, element_shape, n.input(0))};
  }
  if (n.op == "TensorArraySizeV3") return {b("TensorListLength", {n.input(1)})};
  if (n.op == "TensorArrayScatterV3")
    return {b("TensorListScatter", {n.input(3), n.input(2), n.input(1)}, list_dtype(n))};
  if (n.op == "TensorArrayWriteV3") {
    const bool grows = b.find_constant(n.input(0)) == nullptr || constant_int(b, n, 0) != 0;
    return {set_list_item(b, n, {n.input(3), n.input(1), n.input(2)}, grows)};
  }
  n.inputs = {n.input(2), n.input(1), element_shape};
  return n.op == "TensorArrayGatherV3" ? list_gather(b, n) : ValueIds{b("TensorListGetItem", n.inputs, list_dtype(n))};
}

constexpr TensorFlowRow kListRows[] = {
    {"EmptyTensorList", empty_list},
    {"TensorArrayGatherV3", tensor_array},
    {"TensorArrayReadV3", tensor_array},
    {"TensorArrayScatterV3", tensor_array},
    {"TensorArraySizeV3", tensor_array},
    {"TensorArrayV3", tensor_array},
    {"TensorArrayWriteV3", tensor_array},
    {"TensorListConcatV2", list_concat},
    {"TensorListFromTensor", same_list_op},
    {"TensorListGather", list_gather},
    {"TensorListGetItem", same_list_op},
    {"TensorListLength", list_length},
    {"TensorListPopBack", list_pop_back},
    {"TensorListPushBack", list_push_back},
    {"TensorListReserve", same_list_op},
    {"TensorListScatter", scatter_into_new_list},
    {"TensorListScatterIntoExistingList", scatter_into_list},
    {"TensorListScatterV2", scatter_into_new_list},
    {"TensorListSetItem", list_set_item},
    {"TensorListStack", same_list_op},
};

}  // namespace

TensorFlowTable tensorflow_lists_table() { return kListRows; }

}  // namespace tinfer
