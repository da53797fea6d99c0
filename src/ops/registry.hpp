// The operators by name. Each has the meaning that the latest ONNX opset gives it; loaders translate the rest.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "tinfer/op/attributes.hpp"
#include "tinfer/op/factory.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

class Registry {
 public:
  /// Every operator that tinfer has.
  static const Registry& builtin();

  void add(std::string_view name, OpFactory factory);

  /// Registers `T`, built from `arguments` followed by the attributes, if it takes any.
  template <class T, class... Arguments>
  void add(std::string_view name, Arguments... arguments) {
    add(name, factory_of<T>(arguments...));
  }

  bool contains(std::string_view name) const { return factories_.contains(name); }
  OpPtr create(std::string_view name, const Attributes& attributes = {}) const;
  Strings names() const;

 private:
  std::map<std::string, OpFactory, std::less<>> factories_;
};

}  // namespace tinfer
