#pragma once

#include <exception>
#include <new>

#include "tinfer/error.hpp"

namespace tinfer {

/// Calls an application's code. Whatever that throws becomes an Error, to which callers further up add the node.
template <class Body>
auto call_foreign(const Body& body) try {
  return body();
} catch (const Error&) {
  throw;
} catch (const std::bad_alloc&) {
  throw Error(ErrorCode::limit, "out of memory");
} catch (const std::exception& exception) {
  throw Error(ErrorCode::invalid, exception.what());
} catch (...) {
  throw Error(ErrorCode::invalid, "an exception of an unknown type was thrown");
}

}  // namespace tinfer
