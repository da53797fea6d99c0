// What every function of the C interface shares: its objects, and the translation of arguments and errors.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "tinfer/model.hpp"
#include "tinfer/tinfer.h"

struct tinfer_value {
  tinfer::Value value;
};

struct tinfer_loader {
  tinfer::LoadOptions options;
};

namespace tinfer::c {

/// Keeps the message of the exception that is being handled, and gives its status.
tinfer_status record_exception() noexcept;

template <class Body>
tinfer_status guarded(const Body& body) noexcept {
  try {
    body();
    return TINFER_OK;
  } catch (...) {
    return record_exception();
  }
}

/// `pointer`, which is the argument called `name`, unless it is null.
template <class T>
T* given(T* pointer, const char* name) {
  if (pointer == nullptr) fail(ErrorCode::usage, "{} is null", name);
  return pointer;
}

template <class T>
std::span<T> given(T* items, size_t count, const char* name) {
  return {count == 0 ? items : given(items, name), count};
}

/// `seconds`, unless a load or a run would refuse it as its timeout.
double given_timeout(double seconds);

/// Sets `*result` to a new object that is initialised from what `make` returns, or to null if that throws.
template <class Object, class Make>
tinfer_status create(Object** result, const Make& make) noexcept {
  return guarded([&] {
    *given(result, "the result's address") = nullptr;
    *result = std::make_unique<Object>(Object{make()}).release();
  });
}

std::vector<Value> values_of(tinfer_value* const* values, size_t count);
std::function<void(const std::string&)> sink_of(const tinfer_log& log);
LoadOptions load_options_of(const tinfer_load_options* source);
const Model& model_of(const tinfer_model* model);

}  // namespace tinfer::c
