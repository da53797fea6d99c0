// A checkpoint: an index, PREFIX.index, of the tensors in the shards PREFIX.data-00000-of-00001 and so on.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tinfer/op/op.hpp"

namespace tinfer {
namespace tf {
class BundleEntry;
}

class Bundle {
 public:
  /// Reads the index, and none of the shards.
  explicit Bundle(std::string prefix);

  /// A constant with the tensor under `key`, or with the `part` of it that a restore operator spells as "6 4 0,3:-":
  /// the whole shape, then the start and length on each axis. Its elements are checked as they are read.
  OpPtr constant(const std::string& key, const std::string& part) const;

  /// The paths of the index and of those shards that exist.
  std::vector<std::string> files() const;

 private:
  tf::BundleEntry entry(const std::string& key) const;
  std::string shard_path(int shard) const;

  std::string prefix_;
  std::map<std::string, std::string> index_;
  int shard_count_ = 0;
};

}  // namespace tinfer
