// Labelled data, read in batches:
//
//     const auto data = tinfer::Dataset::open("fashion-mnist/");
//     for (const tinfer::Batch& batch : data.batches(tinfer::Split::test, {.size = 256})) use(batch.images);
#pragma once

#include <cstdint>
#include <filesystem>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tinfer/tensor.hpp"

namespace tinfer {

struct Preprocessing;
struct DatasetContents;

enum class Split : uint8_t { train, test };

/// What the axes of a batch mean. `other` is anything but images: features, token ids.
enum class BatchLayout : uint8_t { other, nhw, nhwc, nchw };

/// "train" or "test".
TINFER_API std::string_view to_string(Split split);
/// "other", "NHW", "NHWC" or "NCHW".
TINFER_API std::string_view to_string(BatchLayout layout);

/// Samples along the first axis, with a label each: integers as [N] or [N,1], or one-hot rows.
struct Examples {
  Tensor images;
  Tensor labels;
};

/// Its tensors belong to it alone, so it can be changed, kept or handed to another thread.
struct Batch {
  Tensor images;   ///< [count, ...], in the stored dtype unless a `Preprocessing` made it.
  Tensor labels;   ///< int64 [count].
  Tensor indices;  ///< int64 [count]: where each sample is in its split.
  BatchLayout layout = BatchLayout::other;
};

struct BatchOptions {
  int64_t size = 64;  ///< The last batch is shorter if the samples run out.
  /// Shuffles the samples. A seed gives the same order on every platform.
  std::optional<uint64_t> seed{};
};

struct DatasetOptions {
  /// The number of classes, which every label must be below. By default the source says, or its largest label does.
  std::optional<int64_t> class_count{};
  /// For image files only: applied to each, so that their sizes may differ. Without it they are uint8 NHWC.
  std::shared_ptr<const Preprocessing> preprocessing{};
};

/// One pass over a split, for one thread at a time. It may outlive its `Dataset`.
class TINFER_API Batches {
 public:
  Batches(Batches&& other) noexcept;
  Batches& operator=(Batches&& other) noexcept;
  ~Batches();

  /// The number of batches in the whole pass.
  int64_t size() const;

  /// Reads a batch, or nothing at the end. An error ends the pass.
  std::optional<Batch> next();

  struct Iterator {
    Batches* batches;
    std::optional<Batch> current;

    Batch& operator*() { return *current; }  // NOLINT(bugprone-unchecked-optional-access)
    Iterator& operator++() {
      current = batches->next();
      return *this;
    }
    bool operator==(std::default_sentinel_t) const { return !current; }
  };
  Iterator begin() { return {.batches = this, .current = next()}; }
  static std::default_sentinel_t end() { return {}; }

 private:
  friend class Dataset;
  struct State;
  explicit Batches(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// Train and test samples with their labels. Copies share the source, and any number of threads may read it.
/// A source that is not split in two is all `test`.
class TINFER_API Dataset {
 public:
  /// Opens an `.npz`, IDX files, CIFAR-10's binary files or a folder per class, and reads no sample yet.
  /// A split's files are checked when it is first used.
  static Dataset open(const std::filesystem::path& path, const DatasetOptions& options = {});

  /// A data set over arrays in memory. Either split may be left empty, as `{}`.
  static Dataset of(const Examples& train, const Examples& test, const DatasetOptions& options = {});

  bool has(Split split) const;
  /// The number of samples, which is 0 for a split that is not there.
  int64_t size(Split split) const;

  /// Where the source does not state it, the first call reads the labels of both splits.
  int64_t class_count() const;
  /// Empty if the source has no names.
  const std::vector<std::string>& class_names() const;

  /// "npz", "idx", "cifar-10", "folder" (image files, to which `preprocessing` applies) or "memory".
  std::string_view format() const;

  /// Throws if the split is not there.
  Batches batches(Split split, const BatchOptions& options = {}) const;

 private:
  explicit Dataset(std::shared_ptr<const DatasetContents> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<const DatasetContents> contents_;
};

}  // namespace tinfer
