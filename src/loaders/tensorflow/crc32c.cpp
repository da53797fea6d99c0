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

}  // namespace

uint32_t crc32c(std::string_view bytes, uint32_t before) {
  uint64_t state = ~before;
  if (has_crc_instruction()) {
    for (uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
      std::memcpy(&word, bytes.data(), sizeof word);
      state = add_crc_word(state, word);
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
