// ONNX models, from the file through analysis and the optimizer to a run.
#include "fuzz/driver.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tinfer::fuzz::exercise_model(tinfer::fuzz::bytes_of(data, size));
  return 0;
}
