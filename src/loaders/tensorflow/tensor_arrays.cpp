// TensorFlow 1's tensor arrays, restated as tensor lists. An array has a handle, and a "flow" that each operation
// takes and each write renews, to put them in order. So the flow can be the list itself, and the handle is not needed.
#include "loaders/tensorflow/translation.hpp"

namespace tinfer {
namespace {

ValueIds as_list_op(Builder& b, const TensorFlowNode& n, std::string op, ValueIds inputs) {
  const DType dtype = n.attributes.get<DType>(n.attributes.has("T") ? "T" : "dtype", DType::float32);
  TensorFlowNode list{
      .op = std::move(op),
      .inputs = std::move(inputs),
      .attributes{{"element_dtype", static_cast<int64_t>(dtype)}, {"resize_if_index_out_of_bounds", 1}}};
  return translate_tensorflow(b, list);
}

/// A scalar -1 stands for any rank.
ValueId array_item_shape(Builder& b, const TensorFlowNode& n) {
  const std::optional<Ints> sizes = n.attributes.find<Ints>("element_shape");
  return sizes ? b.ints(*sizes) : b.constant(Tensor::scalar(int64_t{-1}));
}

ValueIds new_array(Builder& b, TensorFlowNode& n) {
  return {b.ints({}), as_list_op(b, n, "TensorListReserve", {array_item_shape(b, n), n.input(0)})[0]};
}

ValueIds array_read(Builder& b, TensorFlowNode& n) {
  return as_list_op(b, n, "TensorListGetItem", {n.input(2), n.input(1), array_item_shape(b, n)});
}

ValueIds array_write(Builder& b, TensorFlowNode& n) {
  return as_list_op(b, n, "TensorListSetItem", {n.input(3), n.input(1), n.input(2)});
}

ValueIds array_gather(Builder& b, TensorFlowNode& n) {
  return as_list_op(b, n, "TensorListGather", {n.input(2), n.input(1), array_item_shape(b, n)});
}

ValueIds array_scatter(Builder& b, TensorFlowNode& n) {
  return as_list_op(b, n, "TensorListScatterIntoExistingList", {n.input(3), n.input(2), n.input(1)});
}

ValueIds array_size(Builder& b, TensorFlowNode& n) { return as_list_op(b, n, "TensorListLength", {n.input(1)}); }

constexpr TensorFlowRow kTensorArrayRows[] = {
    {"TensorArrayGatherV3", array_gather}, {"TensorArrayReadV3", array_read}, {"TensorArrayScatterV3", array_scatter},
    {"TensorArraySizeV3", array_size},     {"TensorArrayV3", new_array},      {"TensorArrayWriteV3", array_write},
};

}  // namespace

TensorFlowTable tensorflow_tensor_arrays_table() { return kTensorArrayRows; }

}  // namespace tinfer
