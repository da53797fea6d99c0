// Old opsets that differ from the latest only in how a node is spelt.

#include <cmath>

#include "core/error.hpp"
#include "core/text.hpp"
#include "loaders/onnx/translation.hpp"

namespace tinfer {
namespace {

// The nodes that a row of a table is for. An `op` that ends in `*` stands for all that start so.
struct OldForm {
  std::string_view op;
  int64_t before_opset;

  bool covers(const OnnxNode& node) const {
    if (node.opset >= before_opset) return false;
    return op.ends_with('*') ? node.op.starts_with(op.substr(0, op.size() - 1)) : node.op == op;
  }
};

// Attributes that have no effect on inference.
constexpr std::pair<OldForm, std::string_view> kDroppedAttributes[] = {
    {{"*", 6}, "consumed_inputs"},   {{"Dropout", 7}, "is_test"},     {{"Dropout", 12}, "ratio"},
    {{"Gemm", 7}, "broadcast"},      {{"GRU", 7}, "output_sequence"}, {{"LSTM", 7}, "output_sequence"},
    {{"RNN", 7}, "output_sequence"},
};

struct OldDefault {
  OldForm form;
  std::string_view attribute;
  std::variant<int64_t, float, const char*> value;
};

constexpr OldDefault kOldDefaults[] = {
    {{"Concat", 4}, "axis", 1},
    {{"DFT", 20}, "axis", 1},
    {{"Resize", 11}, "coordinate_transformation_mode", "asymmetric"},
    {{"Resize", 11}, "nearest_mode", "floor_unless_shrinking"},
    {{"RoiAlign", 16}, "coordinate_transformation_mode", "output_half_pixel"},
    {{"Scan", 9}, "batched", 1},
    {{"Selu", 6}, "alpha", 1.6732F},
    {{"Selu", 6}, "gamma", 1.0507F},
    {{"Upsample", INT64_MAX}, "coordinate_transformation_mode", "asymmetric"},
    {{"Upsample", INT64_MAX}, "nearest_mode", "floor"},
};

// An attribute that became an input.
struct MovedAttribute {
  enum class As : uint8_t { it_is, list, element };  // An element has the dtype of the first input.

  OldForm form;
  std::string_view attribute;
  size_t input;
  As as = As::it_is;
};

constexpr MovedAttribute kMovedAttributes[] = {
    {{"Clip", 11}, "min", 1, MovedAttribute::As::element},
    {{"Clip", 11}, "max", 2, MovedAttribute::As::element},
    {{"DFT", 20}, "axis", 2},
    {{"Pad", 2}, "paddings", 1},
    {{"Pad", 11}, "pads", 1},
    {{"Pad", 11}, "value", 2, MovedAttribute::As::element},
    {{"Reduce*", 18}, "axes", 1},
    {{"Reshape", 5}, "shape", 1},
    {{"Slice", 10}, "starts", 1},
    {{"Slice", 10}, "ends", 2},
    {{"Slice", 10}, "axes", 3},
    {{"Split", 13}, "split", 1},
    {{"Squeeze", 13}, "axes", 1},
    {{"TopK", 10}, "k", 1, MovedAttribute::As::list},
    {{"Unsqueeze", 13}, "axes", 1},
    {{"Upsample", 9}, "scales", 1},
};

void move_to_input(Builder& b, OnnxNode& node, const MovedAttribute& moved) {
  const std::optional<Attribute> attribute = node.attributes.remove(moved.attribute);
  if (!attribute) return;
  require(!node.has_input(moved.input), "'{}' is given both as an attribute and as an input", moved.attribute);
  const Tensor tensor = tensor_of(*attribute);
  const ValueId value = b.constant(moved.as == MovedAttribute::As::list ? tensor.reshaped({tensor.size()}) : tensor);
  node.set_input(moved.input, moved.as == MovedAttribute::As::element ? b("CastLike", {value, node.input(0)}) : value);
}

void train_if_statistics_are_wanted(Builder& /*b*/, OnnxNode& node) {
  const bool is_test = node.attributes.get<bool>("is_test", false);
  node.attributes.set("training_mode", int64_t{node.output_count > 1 && !is_test});
}

void number_cast_target(Builder& /*b*/, OnnxNode& node) {
  const std::optional<Attribute> target = node.attributes.remove("to");
  if (!target) return;
  if (!std::holds_alternative<std::string>(*target)) return node.attributes.set("to", *target);
  const std::string name = ascii_lower_case(std::get<std::string>(*target));
  const std::optional<DType> dtype = parse_dtype(name == "float" ? "float32" : name == "double" ? "float64" : name);
  require(dtype.has_value(), "the attribute 'to' names the unknown type '{}'", name);
  node.attributes.set("to", static_cast<int64_t>(*dtype));
}

void make_exponent_integer(Builder& /*b*/, OnnxNode& node) {
  const auto p = node.attributes.get<float>("p", 2);
  if (p != std::trunc(p) || std::abs(p) > 1e9) fail(ErrorCode::unsupported, "'p' is {}, expected a whole number", p);
  node.attributes.set("p", static_cast<int64_t>(p));
}

// "bilinear" became "linear", and "bicubic" "cubic".
void drop_mode_prefix(Builder& /*b*/, OnnxNode& node) {
  const auto mode = node.attributes.find<std::string>("mode");
  if (mode) node.attributes.set("mode", mode->starts_with("bi") ? mode->substr(2) : *mode);
}

void list_image_scales(Builder& b, OnnxNode& node) {
  const Floats scales{1, 1, node.attributes.get<float>("height_scale"), node.attributes.get<float>("width_scale")};
  node.set_input(1, b.constant(Tensor::of(scales)));
}

void insert_absent_roi(Builder& /*b*/, OnnxNode& node) { node.inputs = {node.input(0), kNoValue, node.input(1)}; }

void count_split_outputs(Builder& /*b*/, OnnxNode& node) {
  if (!node.has_input(1)) node.attributes.set("num_outputs", node.output_count);
}

// The trip number and the condition are scalars, but some bodies declare them as lists of one.
void follow_declared_ranks(Builder& /*b*/, OnnxNode& node) {
  const Graph& body = *node.subgraphs.at(0).graph;
  const auto is_list = [&](size_t input) {
    if (input >= body.inputs().size()) return false;
    const auto& shape = body.edge(body.inputs()[input]).declared.shape;
    return shape && shape->size() == 1;
  };
  node.attributes.set("trip_is_list", int64_t{is_list(0)});
  node.attributes.set("condition_is_list", int64_t{is_list(1)});
}

// The rest, which apply after the tables above and in this order.
constexpr std::pair<OldForm, void (*)(Builder&, OnnxNode&)> kRespellings[] = {
    {{"BatchNormalization", 14}, train_if_statistics_are_wanted},
    {{"Cast", 6}, number_cast_target},
    {{"GlobalLpPool", 2}, make_exponent_integer},
    {{"GridSample", 20}, drop_mode_prefix},
    {{"Loop", INT64_MAX}, follow_declared_ranks},
    {{"LpPool", 2}, make_exponent_integer},
    {{"Resize", 11}, insert_absent_roi},
    {{"Split", 18}, count_split_outputs},
    {{"Upsample", 7}, list_image_scales},
    {{"Upsample", INT64_MAX}, drop_mode_prefix},
    {{"Upsample", INT64_MAX}, insert_absent_roi},
};

}  // namespace

void upgrade(Builder& b, OnnxNode& node) {
  for (const auto& [form, attribute] : kDroppedAttributes) {
    if (form.covers(node)) node.attributes.remove(attribute);
  }
  for (const OldDefault& old : kOldDefaults) {
    if (!old.form.covers(node) || node.attributes.has(old.attribute)) continue;
    std::visit([&](auto value) { node.attributes.set(old.attribute, value); }, old.value);
  }
  for (const MovedAttribute& moved : kMovedAttributes) {
    if (moved.form.covers(node)) move_to_input(b, node, moved);
  }
  for (const auto& [form, respell] : kRespellings) {
    if (form.covers(node)) respell(b, node);
  }
}

}  // namespace tinfer
