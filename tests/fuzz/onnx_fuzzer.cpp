// ONNX models, from the file through analysis and the optimizer to a run.
#include <utility>

#include "fuzz/driver.hpp"
#include "fuzz/onnx_mutator.hpp"

namespace {

using tinfer::onnx::ModelProto;

bool parse(ModelProto& model, const uint8_t* data, size_t size) {
  return model.ParseFromArray(data, static_cast<int>(size));
}

/// The size that it took, or 0 if it does not fit.
size_t serialize(const ModelProto& model, uint8_t* data, size_t capacity) {
  return model.SerializeToArray(data, static_cast<int>(capacity)) ? model.ByteSizeLong() : 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer gives these their names.
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tinfer::fuzz::exercise_model(tinfer::fuzz::bytes_of(data, size));
  return 0;
}

/// One change in four is to the bytes, which tries the parser and the fields that the mutator does not know.
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  ModelProto model;
  if (seed % 4 == 0 || !parse(model, data, size)) return LLVMFuzzerMutate(data, size, capacity);
  tinfer::fuzz::mutate(model, seed);
  return serialize(model, data, capacity);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size, const uint8_t* second, size_t second_size,
                                 uint8_t* data, size_t capacity, unsigned seed) {
  ModelProto model;
  ModelProto other;
  // libFuzzer asks for this as often as for a mutation, but most pairs do not fit together.
  if (seed % 8 != 0 || !parse(model, first, first_size) || !parse(other, second, second_size)) return 0;
  tinfer::fuzz::append(model, std::move(other), seed);
  return serialize(model, data, capacity);
}
}
// NOLINTEND(readability-identifier-naming)
