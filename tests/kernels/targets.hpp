#pragma once

#include <doctest/doctest.h>

#include <string>

#include "kernels/target.hpp"

namespace tinfer::kernels {

/// Runs `body` under each target that this CPU has.
template <class Body>
void for_each_target(const Body& body) {
  struct Restore {
    ~Restore() { active_target = best_target(); }
  } restore;
  for (const Target target : {Target::baseline, Target::avx2, Target::avx512}) {
    if (target > best_target()) break;
    active_target = target;
    INFO("target ", std::string(to_string(target)));
    body();
  }
}

}  // namespace tinfer::kernels
