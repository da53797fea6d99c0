#include "core/watch.hpp"

#include <ctime>
#include <utility>

#include "core/error.hpp"

namespace tinfer {
namespace {

constexpr double kSecondsBetweenQuestions = 0.05;

thread_local Watch* current_watch = nullptr;

/// Good to a few milliseconds, and cheap enough to read before each node.
double coarse_seconds() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

Watch::Scope::Scope(Watch& watch) : outer_(std::exchange(current_watch, &watch)) {}

Watch::Scope::~Scope() { current_watch = outer_; }

Watch::Watch(double timeout_seconds, std::stop_token stop, const std::function<bool()>* should_stop)
    : timeout_(timeout_seconds),
      stop_(std::move(stop)),
      should_stop_(should_stop != nullptr && *should_stop ? should_stop : nullptr) {
  if (!(timeout_ >= 0)) fail(ErrorCode::usage, "the timeout is {} seconds, expected 0 or more", timeout_);
  if (timeout_ > 0 || should_stop_ != nullptr) start_ = last_asked_ = coarse_seconds();
}

Watch& Watch::current() {
  static Watch idle(0);
  return current_watch != nullptr ? *current_watch : idle;
}

void Watch::cancel() { fail(ErrorCode::cancelled, "the run was cancelled"); }

void Watch::check_clock() {
  const double now = coarse_seconds();
  if (timeout_ > 0 && now - start_ > timeout_) {
    fail(ErrorCode::limit, "not done within the timeout of {} seconds; give it a longer one", timeout_);
  }
  if (should_stop_ == nullptr || now - last_asked_ < kSecondsBetweenQuestions) return;
  last_asked_ = now;
  if ((*should_stop_)()) cancel();
}

}  // namespace tinfer
