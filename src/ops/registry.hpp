// The operators by name. Each has the meaning that the latest ONNX opset gives it; loaders translate the rest.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <type_traits>

#include "graph/op.hpp"
#include "ops/attributes.hpp"

namespace tinfer {

/// A new operator. Unlike std::make_shared, this does not compile a control block for every class.
OpPtr own(const Op* op);
template <class T, class... Arguments>
OpPtr make_op(Arguments&&... arguments) {
  return own(new T(std::forward<Arguments>(arguments)...));
}

class Registry {
 public:
  using Factory = std::function<OpPtr(const Attributes&)>;

  /// Every operator that tinfer has.
  static const Registry& builtin();

  void add(std::string_view name, Factory factory);

  /// Registers `T`, built from `arguments` followed by the attributes, if it takes any.
  template <class T, class... Arguments>
  void add(std::string_view name, Arguments... arguments) {
    add(name, Factory([=]([[maybe_unused]] const Attributes& attributes) {
          if constexpr (std::is_constructible_v<T, const Arguments&..., const Attributes&>) {
            return make_op<T>(arguments..., attributes);
          } else {
            return make_op<T>(arguments...);
          }
        }));
  }

  bool contains(std::string_view name) const { return factories_.contains(name); }
  OpPtr create(std::string_view name, const Attributes& attributes = {}) const;
  Strings names() const;

 private:
  std::map<std::string, Factory, std::less<>> factories_;
};

}  // namespace tinfer
