// The Castagnoli checksum, which guards each block and each tensor of a checkpoint.
#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace tinfer {

/// The checksum of `bytes`, going on from that of the bytes `before` them.
uint32_t crc32c(std::string_view bytes, uint32_t before = 0);

/// What a part with this checksum adds, by exclusive or, to the checksum of a whole that has `bytes_after` it.
uint32_t crc32c_share(uint32_t crc, uint64_t bytes_after);

/// The form in which TensorFlow stores a checksum.
inline uint32_t masked_crc(uint32_t crc) { return std::rotr(crc, 15) + 0xA282EAD8; }

}  // namespace tinfer
