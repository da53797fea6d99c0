#pragma once

#include <doctest/doctest.h>

#include <functional>

#include "tinfer/error.hpp"

namespace tinfer {

/// The message of the Error that `call` throws, or nothing; to be compared with a doctest::Contains.
inline doctest::String error_of(const std::function<void()>& call) try {
  call();
  return {};
} catch (const Error& error) {
  return error.what();
}

}  // namespace tinfer
