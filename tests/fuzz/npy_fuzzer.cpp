// NumPy's .npy files.
#include "fuzz/driver.hpp"
#include "fuzz/files.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tinfer::fuzz::exercise_arrays(tinfer::fuzz::put_file("array.npy", {reinterpret_cast<const char*>(data), size}));
  return 0;
}
