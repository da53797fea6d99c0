// Protocol buffers with no schema. An input that holds several files is one too, with a field for each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace tinfer::fuzz {

/// The contents of the message's fields, or nothing if it is malformed.
std::vector<std::string> parts_of(const uint8_t* data, size_t size);

/// Changes one field at any depth, and keeps the lengths around it true. It has the form of a libFuzzer mutator.
size_t mutate_message(uint8_t* data, size_t size, size_t max_size, unsigned seed);

/// Sets four bytes to a number at which mistakes are likely, or leaves the change to libFuzzer.
size_t mutate_words(uint8_t* data, size_t size, size_t max_size, unsigned seed);

}  // namespace tinfer::fuzz
