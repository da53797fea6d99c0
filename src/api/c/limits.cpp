#include "tinfer/limits.hpp"

#include "api/c/boundary.hpp"

using namespace tinfer;
using namespace tinfer::c;

tinfer_status tinfer_set_limit(const char* name, uint64_t value) {
  return guarded([&] { set_limit(given(name, "name"), value); });
}

tinfer_status tinfer_get_limit(const char* name, uint64_t* value) {
  return guarded([&] { *given(value, "value") = limits().*find_limit(given(name, "name")).member; });
}
