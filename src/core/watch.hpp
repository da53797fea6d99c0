#pragma once

#include <functional>
#include <stop_token>

namespace tinfer {

/// What may end a load or a run early: a request to stop, a timeout, or the answer to a question asked now and then.
class Watch {
 public:
  /// Makes a watch current on this thread until the end of the scope. Loading uses it; a run is handed its watch.
  class Scope {
   public:
    explicit Scope(Watch& watch);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Watch* outer_;
  };

  /// The time starts now. A timeout of 0 is none. `should_stop` must outlive the watch.
  explicit Watch(double timeout_seconds, std::stop_token stop = {}, const std::function<bool()>* should_stop = nullptr);

  /// The current one, or one that never ends anything.
  static Watch& current();

  /// Throws if the work must end. Without `should_stop`, several threads may call it at once.
  void check() {
    if (stop_.stop_requested()) cancel();
    if (timeout_ > 0 || should_stop_ != nullptr) check_clock();
  }

 private:
  [[noreturn]] static void cancel();
  void check_clock();

  double timeout_;
  std::stop_token stop_;
  const std::function<bool()>* should_stop_;
  double start_ = 0;
  double last_asked_ = 0;
};

}  // namespace tinfer
