// The converter wraps an operator that TFLite lacks as a "Flex" operator, which holds TensorFlow's own node.
#include <flatbuffers/flexbuffers.h>
#include <graph_def.pb.h>

#include "loaders/tensorflow/inliner.hpp"
#include "loaders/tflite/operators.hpp"

namespace tinfer {

ValueIds translate_flex(const TfLiteNode& node) {
  // A list of the operator's name and its NodeDef. The copy is aligned.
  const auto& stored = or_empty(node.op.custom_options());
  const std::vector<uint8_t> bytes(stored.Data(), stored.Data() + stored.size());
  std::vector<uint8_t> seen;
  require(flexbuffers::VerifyBuffer(bytes.data(), bytes.size(), &seen), "its options are damaged");
  const flexbuffers::Reference root = flexbuffers::GetRoot(bytes);
  require(root.IsUntypedVector() && root.AsVector()[1].IsString(), "its options hold no NodeDef");
  tf::NodeDef definition;
  require(definition.ParseFromString(root.AsVector()[1].AsString().str()), "its NodeDef is damaged");
  ValueIds inputs;
  for (size_t index = 0; index < node.inputs.size(); ++index) inputs.push_back(node.stored(index));
  return translate_node_def(node.b, definition, inputs, static_cast<int>(node.outputs.size()));
}

}  // namespace tinfer
