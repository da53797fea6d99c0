#include "loaders/onnx/values.hpp"

#include <tinfer_onnx.pb.h>

#include "core/error.hpp"
#include "loaders/onnx/tensors.hpp"

namespace tinfer {
namespace {

class OnnxValueDecoder {
 public:
  explicit OnnxValueDecoder(const std::shared_ptr<const File>& file) : file_(*file), tensors_(file) {}

  template <class Message>
  NamedValue read(std::string_view wanted) {
    Message message;
    bool valid = file_.size() <= INT32_MAX && message.ParseFromString(file_.read(0, file_.size()));
    if constexpr (std::is_same_v<Message, onnx::TensorProto>) valid = valid && message.has_data_type();
    require(valid, "this file is not {}, or is truncated or damaged", wanted);
    return {message.name(), decode(message)};
  }

 private:
  Value decode(const onnx::TensorProto& proto) { return tensors_.read(proto); }
  Value decode(const onnx::SparseTensorProto& proto) { return tensors_.read(proto); }

  Value decode(const onnx::SequenceProto& proto) {
    std::vector<Value> items;
    const auto add = [&](const auto& messages) {
      for (const auto& message : messages) items.push_back(decode(message));
    };
    add(proto.tensor_values());
    add(proto.sparse_tensor_values());
    add(proto.sequence_values());
    add(proto.map_values());
    add(proto.optional_values());
    return Value::sequence(std::move(items));
  }

  Value decode(const onnx::OptionalProto& proto) {
    if (proto.has_tensor_value()) return decode(proto.tensor_value());
    if (proto.has_sparse_tensor_value()) return decode(proto.sparse_tensor_value());
    if (proto.has_sequence_value()) return decode(proto.sequence_value());
    if (proto.has_map_value()) return decode(proto.map_value());
    return proto.has_optional_value() ? decode(proto.optional_value()) : Value();
  }

  Value decode(const onnx::MapProto& proto) {
    const DType key_type = onnx_dtype(proto.key_type());
    const Tensor keys = key_type == DType::string
                            ? Tensor::of<std::string>({proto.string_keys().begin(), proto.string_keys().end()})
                            : Tensor::of<int64_t>({proto.keys().begin(), proto.keys().end()}).cast(key_type);
    return Value::map(keys, stack_scalars(decode(proto.values()).items()));
  }

  static Tensor stack_scalars(std::span<const Value> items) {
    Tensor all(items.empty() ? DType::float32 : items.front().tensor().dtype(), {std::ssize(items)});
    for (size_t index = 0; index < items.size(); ++index) {
      const Tensor& item = items[index].tensor();
      if (item.size() != 1) fail(ErrorCode::unsupported, "the values of a map must be scalars, not {}", item);
      Tensor::view(all.dtype(), {}, all.raw() + index * size_of(all.dtype())).assign(item);
    }
    return all;
  }

  const File& file_;
  TensorReader tensors_;
};

}  // namespace

NamedValue read_onnx_value(const std::shared_ptr<const File>& file, PbMessage message) {
  OnnxValueDecoder decoder(file);
  if (message == PbMessage::sequence) return decoder.read<onnx::SequenceProto>("an ONNX sequence");
  if (message == PbMessage::map) return decoder.read<onnx::MapProto>("an ONNX map");
  if (message == PbMessage::optional) return decoder.read<onnx::OptionalProto>("an ONNX optional");
  return decoder.read<onnx::TensorProto>("an array (.npy, .npz or an ONNX tensor)");
}

}  // namespace tinfer
