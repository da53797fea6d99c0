#include "cli/limits.hpp"

#include <fmt/core.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <csignal>

#include "tinfer/error.hpp"
#include "tinfer/limits.hpp"

namespace tinfer::cli {
namespace {

/// Made beforehand: a signal handler can neither format nor allocate.
std::array<char, 128> timeout_message;
size_t timeout_message_size = 0;

void report_timeout(int /*signal*/) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, timeout_message.data(), timeout_message_size);
  _exit(static_cast<int>(ErrorCode::limit));
}

}  // namespace

void apply_limit(const std::string& assignment) {
  const size_t sign = std::min(assignment.find('='), assignment.size());
  const std::string_view text = std::string_view(assignment).substr(std::min(sign + 1, assignment.size()));
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const std::string_view suffix = text.substr(end - text.data());
  constexpr std::array<std::string_view, 5> kSuffixes = {"", "K", "M", "G", "T"};
  const size_t power = std::ranges::find(kSuffixes, suffix) - kSuffixes.begin();
  if (error != std::errc() || power == kSuffixes.size() || value > UINT64_MAX >> (10 * power)) {
    throw Error(ErrorCode::usage, fmt::format("--max expects NAME=N, as in memory_bytes=2G, got '{}'", assignment));
  }
  set_limit(assignment.substr(0, sign), value << (10 * power));
}

std::string describe_limits() {
  std::string text;
  for (const LimitInfo& info : limit_table()) {
    const uint64_t value = Limits().*info.member;
    text += fmt::format("\n{}: {} ({})", info.name, info.meaning, value == 0 ? "the machine's" : std::to_string(value));
  }
  return text;
}

void end_process_after(double seconds) {
  constexpr std::string_view kMessage =
      "tinfer: error: not done within the timeout of {:g} seconds; raise it with --timeout\n";
  timeout_message_size = fmt::format(kMessage, seconds).copy(timeout_message.data(), timeout_message.size());
  std::signal(SIGALRM, report_timeout);
  const auto microseconds = static_cast<int64_t>(std::ceil(seconds * 1e6));
  const itimerval timer{.it_value = {.tv_sec = microseconds / 1'000'000, .tv_usec = microseconds % 1'000'000}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

}  // namespace tinfer::cli
