#include "loaders/tensorflow/crc32c.hpp"

#include <doctest/doctest.h>

#include <string>

namespace tinfer::testing {
namespace {

TEST_CASE("the checksum of long data is that of its bytes one after another") {
  CHECK(crc32c("123456789") == 0xE3069283);
  std::string bytes;
  uint32_t expected = 0;
  for (uint32_t i = 0; i < 70'003; ++i) {
    bytes += static_cast<char>(i * i >> 5);
    expected = crc32c({&bytes.back(), 1}, expected);
  }
  CHECK(crc32c(bytes) == expected);
}

}  // namespace
}  // namespace tinfer::testing
