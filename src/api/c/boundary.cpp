#include "api/c/boundary.hpp"

#include <new>
#include <stdexcept>

#include "core/watch.hpp"

namespace tinfer::c {
namespace {

static_assert(TINFER_ERROR_USAGE == static_cast<int>(ErrorCode::usage));
static_assert(TINFER_ERROR_INVALID == static_cast<int>(ErrorCode::invalid));
static_assert(TINFER_ERROR_UNSUPPORTED == static_cast<int>(ErrorCode::unsupported));
static_assert(TINFER_ERROR_LIMIT == static_cast<int>(ErrorCode::limit));
static_assert(TINFER_ERROR_CANCELLED == static_cast<int>(ErrorCode::cancelled));

// The exception itself holds the message, so that keeping it cannot fail.
thread_local std::exception_ptr last_exception;
thread_local const char* last_message = "";

tinfer_status record(tinfer_status status, const char* message) {
  last_message = message;
  return status;
}

}  // namespace

tinfer_status record_exception() noexcept {
  last_exception = std::current_exception();
  try {
    throw;
  } catch (const Error& error) {
    return record(static_cast<tinfer_status>(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return record(TINFER_ERROR_LIMIT, "out of memory");
  } catch (const std::length_error&) {
    return record(TINFER_ERROR_LIMIT, "out of memory");
  } catch (const std::exception& error) {
    return record(TINFER_ERROR_INTERNAL, error.what());
  } catch (...) {
    return record(TINFER_ERROR_INTERNAL, "an unknown exception");
  }
}

double given_timeout(double seconds) {
  const Watch validated(seconds);
  return seconds;
}

std::vector<Value> values_of(tinfer_value* const* values, size_t count) {
  std::vector<Value> result;
  result.reserve(count);
  for (const tinfer_value* item : given(values, count, "the array of values")) {
    result.push_back(given(item, "a value")->value);
  }
  return result;
}

std::function<void(const std::string&)> sink_of(const tinfer_log& log) {
  if (log.write == nullptr) return {};
  return [log](const std::string& line) { log.write(log.user, line.c_str()); };
}

}  // namespace tinfer::c

const char* tinfer_last_error() { return tinfer::c::last_message; }
