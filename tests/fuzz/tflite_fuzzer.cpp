// TFLite models, from the file through analysis and the optimizer to a run.
#include "fuzz/driver.hpp"
#include "fuzz/wire.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tinfer::fuzz::exercise_model(tinfer::fuzz::bytes_of(data, size));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  return tinfer::fuzz::mutate_words(data, size, max_size, seed);
}
