#pragma once

#include <Python.h>
#include <unistd.h>

namespace tinfer::python {

/// Releases the GIL for as long as it lives.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // Python is exiting, and ends a daemon thread by unwinding it. That would abort the process here, as it does in
      // nanobind's own guard, so the thread waits for the exit instead.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

auto without_gil(const auto& work) {
  const WithoutGil released;
  return work();
}

}  // namespace tinfer::python
