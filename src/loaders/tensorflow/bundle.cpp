#include "loaders/tensorflow/bundle.hpp"

#include <saved_model.pb.h>

#include <atomic>
#include <charconv>
#include <filesystem>

#include "core/error.hpp"
#include "core/strided.hpp"
#include "loaders/elements.hpp"
#include "loaders/tensorflow/crc32c.hpp"
#include "loaders/tensorflow/string_table.hpp"
#include "loaders/tensorflow/tensors.hpp"
#include "ops/constant.hpp"

namespace tinfer {
namespace {

constexpr int kMaxShards = 99999;  // Their names have five digits.

/// A box within a tensor.
struct TensorPart {
  Shape start;
  Shape sizes;

  static TensorPart all_of(const Shape& shape) {
    TensorPart part{.sizes = shape};
    for (int axis = 0; axis < shape.rank(); ++axis) part.start.push_back(0);
    return part;
  }

  /// Narrows an axis, unless `length` is -1.
  void narrow(int axis, int64_t first, int64_t length) {
    if (length == -1) return;
    require(first >= 0 && length >= 0 && length <= sizes[axis] - first,
            "a slice of {} from {} does not fit in an axis of {}", length, first, sizes[axis]);
    start[axis] = first;
    sizes[axis] = length;
  }

  TensorPart shared_with(const TensorPart& other) const {
    TensorPart shared = *this;
    for (int axis = 0; axis < sizes.rank(); ++axis) {
      shared.start[axis] = std::max(start[axis], other.start[axis]);
      const int64_t end = std::min(start[axis] + sizes[axis], other.start[axis] + other.sizes[axis]);
      shared.sizes[axis] = std::max<int64_t>(end - shared.start[axis], 0);
    }
    return shared;
  }

  /// Where `inner` begins among the elements of this part.
  int64_t offset_of(const TensorPart& inner) const {
    int64_t offset = 0;
    for (int axis = 0; axis < sizes.rank(); ++axis) offset = offset * sizes[axis] + inner.start[axis] - start[axis];
    return offset;
  }
};

TensorPart parse_part(std::string_view text, const Shape& shape) {
  TensorPart part = TensorPart::all_of(shape);
  if (text.empty()) return part;
  std::string_view rest = text.substr(text.rfind(' ') + 1);
  const auto next_number = [&] {
    int64_t number = -1;
    std::from_chars(rest.data(), rest.data() + rest.size(), number);
    const size_t separator = rest.find_first_of(",:");
    rest.remove_prefix(separator == std::string_view::npos ? rest.size() : separator + 1);
    return number;
  };
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t first = next_number();
    if (first != -1) part.narrow(axis, first, next_number());
  }
  return part;
}

/// A number as bytes that sort as it does: 7 bits for each byte, after a set bit for each.
std::string sortable_number(int64_t number) {
  int length = 1;
  while (length < 8 && (number < 0 ? ~number : number) >> (7 * length - 1) != 0) ++length;
  const uint64_t code = static_cast<uint64_t>(number) ^ ((uint64_t{1} << length) - 1) << 7 * length;
  std::string bytes;
  while (length-- > 0) bytes += static_cast<char>(code >> 8 * length);
  return bytes;
}

std::string slice_key(const std::string& name, const tf::BundleEntry::Slice& slice) {
  std::string key = '\0' + name + '\0' + '\1';
  if (slice.extent().empty()) return key + '\0';
  key += {'\1', static_cast<char>(slice.extent_size())};
  for (const auto& extent : slice.extent()) key += sortable_number(extent.start()) + sortable_number(extent.length());
  return key;
}

/// Opening a pipe could wait for ever.
std::shared_ptr<const File> open_checkpoint_file(const std::string& path) {
  std::error_code ignored;
  require(!std::filesystem::is_other(path, ignored), "this is not a regular file");
  return File::open(path);
}

/// A tensor, or a slice of one, as a shard has it.
struct ShardBytes {
  std::string path;
  uint64_t offset;
  uint64_t size;
  uint32_t crc;
  TensorPart part;

  /// Memory is taken by what the index says, before anything is read. A dump needs no shard, so it may be absent.
  void expect_in_shard(const std::string& key) const {
    std::error_code error;
    const uint64_t length = std::filesystem::file_size(path, error);
    require(error || (offset <= length && size <= length - offset),
            "checkpoint key '{}': {}: the file is truncated: it has {} bytes, but {} are needed at offset {}", key,
            path, length, size, offset);
  }

  void read(Tensor& tensor, ThreadPool& pool) const try {
    const auto file = open_checkpoint_file(path);
    const bool strings = tensor.dtype() == DType::string;
    require(masked_crc(strings ? read_strings(*file, tensor) : read_numbers(*file, tensor, pool)) == crc,
            "the file is damaged: the {} bytes at offset {} do not match their checksum", size, offset);
    normalize_elements(tensor);
  } catch (const Error& error) {
    throw error.within(path);
  }

  /// Each of these returns the checksum.
  uint32_t read_numbers(const File& file, Tensor& tensor, ThreadPool& pool) const {
    constexpr int64_t kStep = 256 << 10;  // Summed while it is still in the cache.
    std::atomic<uint32_t> total = 0;
    auto* const bytes = reinterpret_cast<char*>(tensor.raw());
    pool.for_ranges(static_cast<int64_t>(size), 1, [&](int64_t begin, int64_t end, Scratch&) {
      uint32_t sum = 0;
      for (int64_t at = begin; at < end; at += kStep) {
        const size_t count = std::min(kStep, end - at);
        file.read(offset + at, bytes + at, count);
        sum = crc32c({bytes + at, count}, sum);
      }
      total ^= crc32c_share(sum, size - end);
    });
    return total;
  }

  // All the lengths come first, then a checksum of those, then the letters. A length is summed as four bytes.
  uint32_t read_strings(const File& file, Tensor& tensor) const {
    const std::string bytes = file.read(offset, size);
    ByteCursor cursor(bytes);
    std::vector<uint32_t> lengths(tensor.size());
    for (uint32_t& length : lengths) length = cursor.varint();
    uint32_t sum = crc32c({reinterpret_cast<const char*>(lengths.data()), lengths.size() * 4});
    sum = crc32c(cursor.take(4), sum);
    std::string* text = tensor.data<std::string>();
    for (const uint32_t length : lengths) sum = crc32c(*text++ = cursor.take(length), sum);
    return sum;
  }
};

void copy_overlap(const Tensor& source, const TensorPart& from, Tensor& target, const TensorPart& to) {
  const TensorPart shared = from.shared_with(to);
  const StridedWalk walk(shared.sizes, {dense_strides(from.sizes), dense_strides(to.sizes)});
  dispatch_size(source.dtype(), [&]<class T>() {
    const T* const read = reinterpret_cast<const T*>(source.raw()) + from.offset_of(shared);
    T* const write = reinterpret_cast<T*>(target.raw()) + to.offset_of(shared);
    walk.for_each_run([&](const StridedWalk::Run& run) {
      for (int64_t index = 0; index < run.count; ++index) {
        write[run.offsets[1] + index * walk.inner_stride(1)] = read[run.offsets[0] + index * walk.inner_stride(0)];
      }
    });
  });
}

void read_part(const std::vector<ShardBytes>& pieces, const TensorPart& wanted, Tensor& tensor, ThreadPool& pool) {
  if (pieces.size() == 1 && pieces[0].part.sizes == wanted.sizes) return pieces[0].read(tensor, pool);
  tensor.assign(Tensor::zeros(tensor.dtype(), wanted.sizes));  // Forged slices may overlap, and leave gaps.
  for (const ShardBytes& piece : pieces) {
    Tensor slice(tensor.dtype(), piece.part.sizes);
    piece.read(slice, pool);
    copy_overlap(slice, piece.part, tensor, wanted);
  }
}

/// Sizes and axes are needed by the rules of operators, and so are read at once. Weights wait.
OpPtr eager_if_small(DType dtype, const Shape& shape, const StoredConstant::Reader& read) {
  const bool is_index = dtype == DType::int32 || dtype == DType::int64;
  if (shape.product() > (is_index ? 2 * kMaxRank : 1)) return make_op<StoredConstant>(dtype, shape, read);
  Tensor tensor(dtype, shape);
  ThreadPool this_thread;
  read(tensor, this_thread);
  return make_op<Constant>(tensor);
}

}  // namespace

Bundle::Bundle(std::string prefix) : prefix_(std::move(prefix)) {
  const std::string path = prefix_ + ".index";
  try {
    index_ = read_string_table(*open_checkpoint_file(path));
    tf::BundleHeader header;
    require(index_.contains("") && header.ParseFromString(index_.at("")), "the index has no header");
    if (header.big_endian()) fail(ErrorCode::unsupported, "a big-endian checkpoint is not supported");
    shard_count_ = header.num_shards();
    require(shard_count_ >= 0 && shard_count_ <= kMaxShards, "the index claims {} shards", shard_count_);
  } catch (const Error& error) {
    throw error.within(path);
  }
}

tf::BundleEntry Bundle::entry(const std::string& key) const {
  const auto found = index_.find(key);
  require(found != index_.end(), "{}.index does not list it{}", prefix_, key.starts_with('\0') ? "s slices" : "");
  tf::BundleEntry parsed;
  require(parsed.ParseFromString(found->second), "its entry in {}.index is malformed", prefix_);
  return parsed;
}

std::string Bundle::shard_path(int shard) const {
  return format("{}.data-{:05}-of-{:05}", prefix_, shard, shard_count_);
}

OpPtr Bundle::constant(const std::string& key, const std::string& part) const {
  const tf::BundleEntry whole = entry(key);
  const DType dtype = expect_tensorflow_dtype(whole.dtype());
  const Shape shape = tensorflow_shape(whole.shape());
  checked_count(dtype, shape);
  const TensorPart wanted = parse_part(part, shape);

  std::vector<ShardBytes> pieces;
  int64_t missing = wanted.sizes.product();
  const auto add = [&](const tf::BundleEntry& stored, const TensorPart& place) {
    const uint64_t count = place.sizes.product();
    require(dtype == DType::string ? count <= stored.size() : count * size_of(dtype) == stored.size(),
            "{}.index gives {} bytes to {}{}", prefix_, stored.size(), dtype, place.sizes);
    const int64_t shared = place.shared_with(wanted).sizes.product();
    require(shared <= missing, "its slices in {}.index overlap", prefix_);
    missing -= shared;
    if (shared > 0)
      pieces.push_back({shard_path(stored.shard_id()), stored.offset(), stored.size(), stored.crc32c(), place});
  };
  if (whole.slices().empty()) add(whole, TensorPart::all_of(shape));
  for (const auto& slice : whole.slices()) {
    require(slice.extent_size() == shape.rank(), "a slice of {} has {} axes", shape, slice.extent_size());
    TensorPart place = TensorPart::all_of(shape);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      place.narrow(axis, slice.extent(axis).start(), slice.extent(axis).length());
    }
    add(entry(slice_key(key, slice)), place);
  }
  require(missing == 0, "its slices in {}.index leave out {} elements", prefix_, missing);
  for (const ShardBytes& piece : pieces) piece.expect_in_shard(key);

  return eager_if_small(dtype, wanted.sizes, [pieces, wanted, key](Tensor& tensor, ThreadPool& pool) {
    try {
      read_part(pieces, wanted, tensor, pool);
    } catch (const Error& error) {
      throw error.within(format("checkpoint key '{}'", key));
    }
  });
}

std::vector<std::string> Bundle::files() const {
  std::vector<std::string> paths = {prefix_ + ".index"};
  std::error_code ignored;
  for (int shard = 0; shard < shard_count_; ++shard) {
    if (std::filesystem::is_regular_file(shard_path(shard), ignored)) paths.push_back(shard_path(shard));
  }
  return paths;
}

}  // namespace tinfer
