#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "tinfer/op/factory.hpp"

namespace tinfer {

/// An application's own operators, by domain and name. Write them against <tinfer/op.hpp>.
///
///     options.operators = tinfer::OperatorSet().with<Swish>("com.example", "Swish");
///
/// Each takes precedence over a built-in operator or a model's function of the same domain and name.
class TINFER_API OperatorSet {
 public:
  /// This set and one more operator. The empty domain is ONNX's own. Throws if the set has that operator already.
  [[nodiscard]] OperatorSet with(std::string_view domain, std::string_view name, OpFactory factory) const;

  /// The same for a class that is built from `arguments`, followed by the node's attributes if it takes any.
  template <class T, class... Arguments>
  [[nodiscard]] OperatorSet with(std::string_view domain, std::string_view name, Arguments... arguments) const {
    return with(domain, name, factory_of<T>(arguments...));
  }

  bool contains(std::string_view domain, std::string_view name) const;

  /// The operator for one node. It is called "domain.name", and throws nothing but Error.
  OpPtr create(std::string_view domain, std::string_view name, const Attributes& attributes) const;

 private:
  std::map<std::string, OpFactory> factories_;
};

}  // namespace tinfer
