// A data set of two IDX files, which are the parts of the input. It is read as it is, and then gzipped.
#include <zlib.h>

#include "fuzz/files.hpp"
#include "fuzz/wire.hpp"

namespace tinfer::fuzz {
namespace {

std::string gzipped(std::string content) {
  constexpr int kGzipWrapper = 16;
  z_stream stream{};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWrapper + 9, 1, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, content.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(content.data());
  stream.avail_in = content.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  deflateEnd(&stream);
  return packed.substr(0, stream.total_out);
}

void exercise_idx(const std::string& images, const std::string& labels) {
  put_file("t10k-labels-idx1-ubyte", labels);
  exercise_dataset(put_file("t10k-images-idx3-ubyte", images));
}

}  // namespace
}  // namespace tinfer::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tinfer::fuzz;
  const std::vector<std::string> files = parts_of(data, size);
  if (files.size() != 2) return -1;
  exercise_idx(files[0], files[1]);
  exercise_idx(gzipped(files[0]), gzipped(files[1]));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  return tinfer::fuzz::mutate_message(data, size, max_size, seed);
}
