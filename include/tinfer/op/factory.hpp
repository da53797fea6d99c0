// How operators are made.
#pragma once

#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include "tinfer/export.h"

namespace tinfer {

class Attributes;
class Op;

using OpPtr = std::shared_ptr<const Op>;
using OpFactory = std::function<OpPtr(const Attributes&)>;

/// A new operator. Unlike std::make_shared, this does not compile a control block for every class.
TINFER_API OpPtr own(const Op* op);
template <class T, class... Arguments>
OpPtr make_op(Arguments&&... arguments) {
  return own(new T(std::forward<Arguments>(arguments)...));
}

/// Builds `T` from `arguments` followed by the attributes, if it takes any.
template <class T, class... Arguments>
OpFactory factory_of(Arguments... arguments) {
  return [=]([[maybe_unused]] const Attributes& attributes) {
    if constexpr (std::is_constructible_v<T, const Arguments&..., const Attributes&>) {
      return make_op<T>(arguments..., attributes);
    } else {
      return make_op<T>(arguments...);
    }
  };
}

}  // namespace tinfer
