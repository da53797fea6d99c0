#include "core/limits.hpp"

#include <algorithm>
#include <atomic>

#include "core/error.hpp"
#include "core/machine.hpp"
#include "core/memory.hpp"
#include "tinfer/shape.hpp"

namespace tinfer {
namespace {

constexpr uint64_t kHighestLimit = uint64_t{1} << 60;

constexpr LimitInfo kLimitTable[] = {
    {"rank", &Limits::rank, kMaxRank, "Axes of a tensor in a model"},
    {"tensor_bytes", &Limits::tensor_bytes, kMaxAllocation, "Bytes of one tensor"},
    {"memory_bytes", &Limits::memory_bytes, kHighestLimit, "Bytes of all tensors, weights and working memory"},
    {"nesting", &Limits::nesting, 256, "Depth of subgraphs and function calls"},
    {"expanded_nodes", &Limits::expanded_nodes, 1 << 30, "Nodes that a model's functions expand to"},
    {"expression_size", &Limits::expression_size, 1 << 14, "Symbols and operations in the expression of a size"},
    {"folded_bytes", &Limits::folded_bytes, kHighestLimit, "Bytes of constants that loading computes"},
    {"folded_work", &Limits::folded_work, kHighestLimit, "Operations and bytes written to compute them"},
    {"decompressed_bytes", &Limits::decompressed_bytes, kHighestLimit, "Bytes of a .npz member or gzip file"},
    {"image_pixels", &Limits::image_pixels, 1 << 30, "Pixels of one image"},
};

constinit Limits process_limits;
constinit std::atomic<uint64_t> memory_taken = 0;

void check_setting(const LimitInfo& info, uint64_t value) {
  if (value > info.most) fail(ErrorCode::usage, "the limit {} can be at most {}, got {}", info.name, info.most, value);
}

void store_limit(Limit limit, uint64_t value) {
  std::atomic_ref(process_limits.*limit).store(value, std::memory_order_relaxed);
}

[[noreturn]] void refuse_past(Limit limit, uint64_t value, std::string_view what) {
  const LimitInfo& info = *std::ranges::find(kLimitTable, limit, &LimitInfo::member);
  const std::string advice =
      value < info.most ? format("raise it with --max {0}=N or set_limit(\"{0}\", N)", info.name) : "it goes no higher";
  fail(ErrorCode::limit, "{}, over the limit {}={}; {}", what, info.name, value, advice);
}

/// The rest is for the graph, the application and the system.
uint64_t default_memory_limit() {
  static const uint64_t bytes = machine_memory() / 10 * 9;
  return bytes;
}

}  // namespace

std::span<const LimitInfo> limit_table() { return kLimitTable; }

const LimitInfo& find_limit(std::string_view name) {
  std::vector<std::string_view> names;
  for (const LimitInfo& info : kLimitTable) {
    if (info.name == name) return info;
    names.emplace_back(info.name);
  }
  fail(ErrorCode::usage, "there is no limit named '{}'; the limits are {}", name, join(names, ", "));
}

Limits limits() {
  Limits copy;
  for (const LimitInfo& info : kLimitTable) copy.*info.member = value_of(info.member);
  return copy;
}

void set_limits(const Limits& limits) {
  for (const LimitInfo& info : kLimitTable) check_setting(info, limits.*info.member);
  for (const LimitInfo& info : kLimitTable) store_limit(info.member, limits.*info.member);
}

void set_limit(std::string_view name, uint64_t value) {
  const LimitInfo& info = find_limit(name);
  check_setting(info, value);
  store_limit(info.member, value);
}

uint64_t value_of(Limit limit) { return std::atomic_ref(process_limits.*limit).load(std::memory_order_relaxed); }

void refuse(Limit limit, std::string_view what) { refuse_past(limit, value_of(limit), what); }

void check_limit(Limit limit, uint64_t amount, std::string_view what) {
  if (amount > value_of(limit)) refuse(limit, format(what, amount));
}

void take_memory(size_t bytes) {
  // Any machine has this much, so a small model does not wait to ask.
  constexpr uint64_t kSurelyAvailable = 16 << 20;
  const uint64_t total = memory_taken.fetch_add(bytes, std::memory_order_relaxed) + bytes;
  try {
    uint64_t most = value_of(&Limits::memory_bytes);
    if (most == 0) most = total <= kSurelyAvailable ? kSurelyAvailable : default_memory_limit();
    if (total > most) refuse_past(&Limits::memory_bytes, most, format("{} bytes of memory are needed", total));
  } catch (...) {
    return_memory(bytes);
    throw;
  }
}

void check_resident_memory(size_t more) {
  const uint64_t most = std::max(value_of(&Limits::memory_bytes), default_memory_limit());
  const uint64_t total = private_resident_bytes() + more;
  if (total > most) refuse_past(&Limits::memory_bytes, most, format("the process needs {} bytes of memory", total));
}

void return_memory(size_t bytes) { memory_taken.fetch_sub(bytes, std::memory_order_relaxed); }

}  // namespace tinfer
