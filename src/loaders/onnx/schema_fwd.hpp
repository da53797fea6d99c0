// The generated header is slow to compile, so other headers only name its classes.
#pragma once

namespace tinfer::onnx {

class AttributeProto;
class FunctionProto;
class GraphProto;
class ModelProto;
class NodeProto;
class SparseTensorProto;
class TensorProto;
class TypeProto;

}  // namespace tinfer::onnx
