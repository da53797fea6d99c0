// TensorFlow's element types, shapes and tensors.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.hpp"
#include "loaders/skeleton.hpp"

namespace tinfer {
namespace tf {
class TensorProto;
class TensorShapeProto;
}  // namespace tf

/// For `read_skeleton`: from a "GraphDef" to the elements of its constants.
std::vector<Route> graph_def_routes();

/// The type that TensorFlow numbers so; undefined for a resource, a variant or any other that tinfer lacks.
DType tensorflow_dtype(int number);

/// Throws if the type is undefined.
DType expect_tensorflow_dtype(int number);

/// The sizes as they are stored, with -1 for one that is unknown.
Shape tensorflow_shape(const tf::TensorShapeProto& proto);

/// An input of that type and shape. Sizes that are unknown have no name.
Declaration tensorflow_declaration(int dtype, const tf::TensorShapeProto& shape);

/// A constant, whose elements stay in `file` if they are many.
OpPtr tensorflow_constant(const tf::TensorProto& proto, const std::shared_ptr<const File>& file);

}  // namespace tinfer
