#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <utility>

#include "tinfer/export.h"

namespace tinfer {

/// The kind of a failure. The values are the exit statuses of the `tinfer` command.
enum class ErrorCode {
  usage = 2,        ///< An option or argument that makes no sense.
  invalid = 3,      ///< A bad model, input or file.
  unsupported = 4,  ///< Valid, but not something that tinfer implements.
  limit = 5,        ///< Past a stated limit.
  cancelled = 6,    ///< A run that the application stopped.
};

/// The one exception type of the library. Its message runs from the file through the node to the cause.
class TINFER_API Error : public std::exception {
 public:
  Error(ErrorCode code, std::string message) : code_(code), message_(std::move(message)) {
    // A NUL in a model's name would end the message before its cause.
    if (message_.find('\0') == std::string::npos) return;
    for (const char each : std::exchange(message_, {})) message_ += each ? std::string(1, each) : "\\x00";
  }

  ErrorCode code() const noexcept { return code_; }
  const char* what() const noexcept override { return message_.c_str(); }

  /// The same failure, with `place` (a file, a node) put in front of its message.
  Error within(std::string_view place) const { return {code_, std::string(place) + ": " + message_}; }

 private:
  ErrorCode code_;
  std::string message_;
};

}  // namespace tinfer
