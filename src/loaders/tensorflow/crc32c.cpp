#include "loaders/tensorflow/crc32c.hpp"

#include <array>
#include <cstring>

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace tinfer {
namespace {

// A checksum is a polynomial over the bits, with the constant term in the highest bit.
constexpr uint32_t kCrcOne = 0x80000000;

constexpr uint32_t times_x(uint32_t polynomial) { return polynomial >> 1 ^ ((polynomial & 1) != 0 ? 0x82F63B78 : 0); }

uint32_t multiply_polynomials(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1, b = times_x(b)) product ^= (a & kCrcOne) != 0 ? b : 0;
  return product;
}

constexpr auto kCrcOfByte = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = byte;
    for (int bit = 0; bit < 8; ++bit) table[byte] = times_x(table[byte]);
  }
  return table;
}();

#if defined(__x86_64__)
bool has_crc_instruction() { return __builtin_cpu_supports("sse4.2"); }
uint64_t add_crc_word(uint64_t state, uint64_t word) {
  asm volatile("crc32q %1, %0" : "+r"(state) : "r"(word));
  return state;
}
#elif defined(__aarch64__)
bool has_crc_instruction() { return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0; }
uint64_t add_crc_word(uint64_t state, uint64_t word) {
  asm volatile(".arch_extension crc\ncrc32cx %w0, %w0, %x1" : "+r"(state) : "r"(word));
  return state;
}
#else
bool has_crc_instruction() { return false; }
uint64_t add_crc_word(uint64_t state, uint64_t /*word*/) { return state; }
#endif

uint64_t crc_word_at(std::string_view bytes, size_t offset) {
  uint64_t word = 0;
  std::memcpy(&word, &bytes[offset], sizeof word);
  return word;
}

constexpr size_t kCrcLane = 8192;
constexpr size_t kCrcLanes = 4;

/// Each instruction waits for the one before it, so several stretches of the bytes are summed side by side.
uint64_t add_crc_lanes(uint64_t state, std::string_view bytes) {
  static const uint32_t kLaneShift = crc32c_share(kCrcOne, kCrcLane);
  std::array<uint64_t, kCrcLanes> states{state};
  for (size_t offset = 0; offset < kCrcLane; offset += sizeof state) {
#pragma GCC unroll 4
    for (size_t lane = 0; lane < kCrcLanes; ++lane) {
      states[lane] = add_crc_word(states[lane], crc_word_at(bytes, lane * kCrcLane + offset));
    }
  }
  uint32_t total = 0;
  for (const uint64_t part : states) total = multiply_polynomials(total, kLaneShift) ^ static_cast<uint32_t>(part);
  return total;
}

}  // namespace

uint32_t crc32c(std::string_view bytes, uint32_t before) {
  uint64_t state = ~before;
  if (has_crc_instruction()) {
    for (; bytes.size() >= kCrcLanes * kCrcLane; bytes.remove_prefix(kCrcLanes * kCrcLane)) {
      state = add_crc_lanes(state, bytes);
    }
    for (; bytes.size() >= sizeof state; bytes.remove_prefix(sizeof state)) {
      state = add_crc_word(state, crc_word_at(bytes, 0));
    }
  }
  for (const char byte : bytes) state = state >> 8 ^ kCrcOfByte[static_cast<uint8_t>(state ^ byte)];
  return ~static_cast<uint32_t>(state);
}

uint32_t crc32c_share(uint32_t crc, uint64_t bytes_after) {
  for (uint32_t power = kCrcOne >> 8; bytes_after != 0; bytes_after >>= 1) {
    if ((bytes_after & 1) != 0) crc = multiply_polynomials(crc, power);
    power = multiply_polynomials(power, power);
  }
  return crc;
}

}  // namespace tinfer
