#include "fuzz/onnx_mutator.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "ops/registry.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer::fuzz {
namespace {

using Int64Limits = std::numeric_limits<int64_t>;
using FloatLimits = std::numeric_limits<float>;

constexpr int64_t kMostTensorElements = 1024;
constexpr auto kIntegers = std::to_array<int64_t>({16, 17, 33, 64, 255, 256, 65536, 1 << 30, 0x7fffffff, 0x80000000,
                                                   1LL << 32, 1LL << 40, 1LL << 62, Int64Limits::max()});
constexpr auto kFloats = std::to_array<float>({0, 0.5, 1, 2, 1e-3, 1e3, 3e9, 1e19, FloatLimits::denorm_min(),
                                               FloatLimits::max(), FloatLimits::infinity(), FloatLimits::quiet_NaN()});
constexpr std::array kWords{"",
                            "N",
                            "SAME_UPPER",
                            "SAME_LOWER",
                            "VALID",
                            "reflect",
                            "edge",
                            "wrap",
                            "nearest",
                            "cubic",
                            "linear",
                            "max",
                            "add",
                            "bidirectional",
                            "reverse",
                            "align_corners",
                            "tf_crop_and_resize",
                            "not_larger",
                            "ii->i",
                            "...i,i...->..."};
constexpr std::array kIntegerAttributes{"axis",      "group",      "keepdims",   "ceil_mode",  "layout",
                                        "antialias", "batch_dims", "block_size", "num_outputs"};
constexpr std::array kListAttributes{"axes", "pads", "strides", "dilations", "kernel_shape", "output_shape", "perm"};

/// Calls `visit` on a graph and on each one inside it.
template <class Visit>
void for_each_graph(onnx::GraphProto& graph, const Visit& visit) {
  visit(graph);
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) for_each_graph(*attribute.mutable_g(), visit);
    }
  }
}

/// Calls `visit` on each place where a graph, or one inside it, names a value.
template <class Visit>
void for_each_name(onnx::GraphProto& outer, const Visit& visit) {
  for_each_graph(outer, [&](onnx::GraphProto& graph) {
    for (auto* list : {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
      for (onnx::ValueInfoProto& info : *list) visit(*info.mutable_name());
    }
    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) visit(*tensor.mutable_name());
    for (onnx::NodeProto& node : *graph.mutable_node()) {
      std::ranges::for_each(*node.mutable_input(), visit);
      std::ranges::for_each(*node.mutable_output(), visit);
    }
  });
}

class Mutator {
 public:
  Mutator(onnx::ModelProto& model, unsigned seed) : model_(model), random_(seed) {}

  void change_something() {
    std::vector<onnx::GraphProto*> graphs;
    for_each_graph(*model_.mutable_graph(), [&](onnx::GraphProto& graph) { graphs.push_back(&graph); });
    onnx::GraphProto& graph = *pick(graphs);
    const int choice = below(40);
    if (choice < 8) return change_one(*graph.mutable_input());
    if (choice < 14) return change_one(*graph.mutable_initializer());
    if (choice < 26) return change_one(*graph.mutable_node());
    if (choice < 32) return resize_everywhere(graph);
    if (choice < 34) return retype_everywhere(graph);
    if (choice == 34) return change_one(*graph.mutable_output());
    if (choice == 35) return change_one(*model_.mutable_opset_import());
    if (choice == 36) return edit_list(*graph.mutable_node());
    if (choice == 37) return make_constant(graph);
    if (choice == 38) return change_one(*model_.mutable_functions());
    graph.add_output()->set_name(any_name());
  }

  int below(size_t count) { return static_cast<int>(random_() % count); }

 private:
  bool one_in(int count) { return below(count) == 0; }

  template <class List>
  auto pick(List& list) -> decltype(list[0]) {
    return list[below(list.size())];
  }

  std::string any_name() {
    std::vector<std::string> names{""};
    for_each_name(*model_.mutable_graph(), [&](const std::string& name) { names.push_back(name); });
    return pick(names);
  }

  int any_dtype() { return 1 + below(static_cast<int>(one_in(2) ? DType::float64 : kLastDType)); }

  template <class List>
  void change_one(List& list) {
    if (!list.empty()) change(pick(list));
  }

  /// Removes, repeats or moves an item.
  template <class List>
  void edit_list(List& list) {
    if (list.empty()) return static_cast<void>(list.Add());
    if (one_in(3)) return list.SwapElements(below(list.size()), below(list.size()));
    if (one_in(2)) return static_cast<void>(list.erase(list.begin() + below(list.size())));
    const auto copy = pick(list);
    *list.Add() = copy;
  }

  template <class List>
  void change_or_edit(List& list) {
    one_in(5) ? edit_list(list) : change_one(list);
  }

  void change(int64_t& number) {
    const int64_t magnitude = one_in(3) ? pick(kIntegers) : below(one_in(2) ? 2 : 9);
    number = one_in(5) ? -magnitude - below(2) : magnitude;
  }

  void change(float& number) { number = one_in(4) ? -pick(kFloats) : pick(kFloats); }
  void change(std::string& text) { text = pick(kWords); }
  void change(onnx::OperatorSetIdProto& opset) { opset.set_version(1 + below(28)); }
  void change(onnx::FunctionProto& function) { change_or_edit(*function.mutable_node()); }

  template <class T>
  T changed(T value) {
    change(value);
    return value;
  }

  void change(onnx::TensorShapeProto::Dimension& size) {
    if (one_in(4)) return size.set_dim_param(one_in(2) ? "N" : "M");
    size.set_dim_value(changed(size.dim_value()));
  }

  void change(onnx::ValueInfoProto& info) {
    if (one_in(30)) {
      const onnx::TypeProto item = info.type();
      *info.mutable_type()->mutable_sequence_type()->mutable_elem_type() = item;
      return;
    }
    onnx::TypeProto::Tensor& type = *info.mutable_type()->mutable_tensor_type();
    if (one_in(8)) return type.set_elem_type(any_dtype());
    if (one_in(10)) return type.clear_shape();
    change_or_edit(*type.mutable_shape()->mutable_dim());
  }

  /// Repeats or cuts the tensor's bytes until they fill its shape, if that is small.
  static void refill(onnx::TensorProto& tensor) {
    double count = 1;
    for (const int64_t size : tensor.dims()) count *= static_cast<double>(size);
    const bool known_type = tensor.data_type() > 0 && tensor.data_type() <= static_cast<int>(kLastDType);
    if (!(count >= 0 && count <= kMostTensorElements) || !known_type || !tensor.has_raw_data()) return;
    std::string& bytes = *tensor.mutable_raw_data();
    const size_t wanted = static_cast<size_t>(count) * size_of(static_cast<DType>(tensor.data_type()));
    while (!bytes.empty() && bytes.size() < wanted) bytes += bytes;
    bytes.resize(wanted);
  }

  template <class Stored, class Number>
  void change_element(std::string& bytes) {
    if (bytes.size() < sizeof(Stored)) return;
    const auto element = static_cast<Stored>(changed(Number{}));
    std::memcpy(&bytes[below(bytes.size() / sizeof element) * sizeof element], &element, sizeof element);
  }

  void change(onnx::TensorProto& tensor) {
    if (one_in(3)) {
      one_in(4) ? tensor.set_data_type(any_dtype()) : change_or_edit(*tensor.mutable_dims());
      return refill(tensor);
    }
    if (!tensor.int64_data().empty()) return change_one(*tensor.mutable_int64_data());
    if (!tensor.float_data().empty()) return change_one(*tensor.mutable_float_data());
    if (!tensor.string_data().empty()) return change_one(*tensor.mutable_string_data());
    std::string& bytes = *tensor.mutable_raw_data();
    switch (tensor.data_type()) {
      case onnx::TensorProto::INT64: return change_element<int64_t, int64_t>(bytes);
      case onnx::TensorProto::INT32: return change_element<int32_t, int64_t>(bytes);
      case onnx::TensorProto::FLOAT: return change_element<float, float>(bytes);
      case onnx::TensorProto::DOUBLE: return change_element<double, float>(bytes);
      default: return change_element<int8_t, int64_t>(bytes);
    }
  }

  void change(onnx::AttributeProto& attribute) {
    if (attribute.has_i()) return attribute.set_i(changed(attribute.i()));
    if (attribute.has_f()) return attribute.set_f(changed(attribute.f()));
    if (attribute.has_s()) return change(*attribute.mutable_s());
    if (attribute.has_t()) return change(*attribute.mutable_t());
    if (!attribute.floats().empty()) return change_or_edit(*attribute.mutable_floats());
    if (!attribute.strings().empty()) return change_or_edit(*attribute.mutable_strings());
    if (one_in(4)) return void(std::ranges::fill(*attribute.mutable_ints(), changed(int64_t{})));
    change_or_edit(*attribute.mutable_ints());
  }

  void add_attribute(onnx::NodeProto& node) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    if (one_in(6)) {
      attribute.set_name("data_format");
      attribute.set_type(onnx::AttributeProto::STRING);
      return attribute.set_s("NHWC");
    }
    const bool is_list = one_in(2);
    attribute.set_name(is_list ? pick(kListAttributes) : pick(kIntegerAttributes));
    attribute.set_type(is_list ? onnx::AttributeProto::INTS : onnx::AttributeProto::INT);
    if (!is_list) return attribute.set_i(changed(int64_t{}));
    for (int count = 1 << below(3); count > 0; --count) attribute.add_ints(one_in(2) ? 1 : changed(int64_t{}));
  }

  void change(onnx::NodeProto& node) {
    static const Strings operators = Registry::builtin().names();
    const int choice = below(16);
    if (choice < 9 && !node.attribute().empty()) return change_one(*node.mutable_attribute());
    if (choice < 4 || choice == 9) return add_attribute(node);
    if (choice == 10) return edit_list(*node.mutable_attribute());
    if (choice == 11) return edit_list(*node.mutable_input());
    if (choice == 12) return one_in(2) ? edit_list(*node.mutable_output()) : node.add_output("extra");
    if (choice == 13) return node.set_op_type(pick(operators));
    if (node.input().empty() || one_in(4)) return node.add_input(any_name());
    node.set_input(below(node.input().size()), any_name());
  }

  /// Replaces one size in all inputs and weights, so that those which agreed still do.
  void resize_everywhere(onnx::GraphProto& graph) {
    if (graph.input().empty()) return;
    const auto& sizes = pick(graph.input()).type().tensor_type().shape().dim();
    const int64_t from = sizes.empty() ? 1 : pick(sizes).dim_value();
    const int64_t to = one_in(3) ? 0 : changed(from);
    for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
      if (!input.type().tensor_type().has_shape()) continue;
      for (auto& size : *input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim()) {
        if (size.dim_value() == from) size.set_dim_value(to);
      }
    }
    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) {
      if (std::ranges::find(tensor.dims(), from) == tensor.dims().end()) continue;
      std::ranges::replace(*tensor.mutable_dims(), from, to);
      refill(tensor);
    }
  }

  /// The same for the dtype of the first input.
  void retype_everywhere(onnx::GraphProto& graph) {
    if (graph.input().empty()) return;
    const int from = graph.input(0).type().tensor_type().elem_type();
    const int to = any_dtype();
    for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
      if (input.type().tensor_type().elem_type() == from)
        input.mutable_type()->mutable_tensor_type()->set_elem_type(to);
    }
    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) {
      if (tensor.data_type() != from) continue;
      tensor.set_data_type(to);
      refill(tensor);
    }
  }

  /// Turns an input into a weight, which the optimizer may fold or pack.
  void make_constant(onnx::GraphProto& graph) {
    if (graph.input().empty()) return;
    const auto input = graph.input().begin() + below(graph.input().size());
    onnx::TensorProto& tensor = *graph.add_initializer();
    tensor.set_name(input->name());
    tensor.set_data_type(input->type().tensor_type().elem_type());
    for (const auto& size : input->type().tensor_type().shape().dim()) tensor.add_dims(size.dim_value());
    tensor.set_raw_data("");
    refill(tensor);
    graph.mutable_input()->erase(input);
  }

  onnx::ModelProto& model_;
  std::mt19937 random_;
};

}  // namespace

void mutate(onnx::ModelProto& model, unsigned seed) {
  Mutator mutator(model, seed);
  for (int count = mutator.below(4) == 0 ? 2 : 1; count > 0; --count) mutator.change_something();
}

void append(onnx::ModelProto& model, onnx::ModelProto other, unsigned seed) {
  onnx::GraphProto& graph = *model.mutable_graph();
  onnx::GraphProto& added = *other.mutable_graph();
  if (graph.output().empty() || added.input().empty()) return;
  const std::string joint = added.input(0).name();
  added.mutable_input()->erase(added.input().begin());
  for_each_name(added, [&](std::string& name) {
    if (!name.empty()) name = name == joint ? graph.output(0).name() : name + std::to_string(seed % 100);
  });
  graph.clear_output();
  graph.MergeFrom(added);
}

}  // namespace tinfer::fuzz
