#include "tinfer/dataset.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numeric>

#include "core/arithmetic.hpp"
#include "data/dataset/source.hpp"
#include "data/sample_random.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer {
namespace {

// Callers allocate by the number of classes, so a stray label must not make it huge.
constexpr int64_t kMaxClasses = 1 << 24;

/// The number of classes that one-hot labels have.
std::optional<int64_t> one_hot_width(const Column& labels) {
  return labels.shape.rank() == 2 && labels.shape[1] > 1 ? std::optional(labels.shape[1]) : std::nullopt;
}

void check_columns(const SplitColumns& columns) {
  const Shape& images = columns.images.shape;
  const Shape& labels = columns.labels.shape;
  require(!images.empty() && std::ranges::count(images, 0) == 0, "{}: there are no samples: the shape is {}",
          columns.images.place(0), images);
  require(labels.rank() == 1 || (labels.rank() == 2 && labels[1] > 0),
          "{}: expected labels as [N], [N,1] or one-hot [N,classes], got {}", columns.labels.place(0), labels);
  require(images[0] == labels[0], "{} has {} samples, but {} has {} labels", columns.images.place(0), images[0],
          columns.labels.place(0), labels[0]);
}

/// The labels of `rows` as int64 [count], each below `classes`.
Tensor read_class_labels(const Column& column, const ReadRows& read, std::span<const int64_t> rows, int64_t classes) {
  const Tensor stored = read(rows);
  if (!(kNumbers | kBool).contains(stored.dtype())) {
    fail("{}: expected numbers as labels, got {}", column.place(rows[0]), stored.dtype());
  }
  const Tensor numbers = stored.cast(DType::float64);
  const int64_t width = one_hot_width(column).value_or(1);
  Tensor labels(DType::int64, {std::ssize(rows)});
  for (size_t index = 0; index < rows.size(); ++index) {
    const std::span<const double> row = numbers.values<double>().subspan(index * width, width);
    const double label = width == 1 ? row[0] : static_cast<double>(std::ranges::find(row, 1.0) - row.begin());
    if (width > 1 && (std::ranges::count(row, 1.0) != 1 || std::ranges::count(row, 0.0) != width - 1)) {
      fail("{}: the label of sample {} is not one-hot: expected one 1 among zeros", column.place(rows[index]),
           rows[index]);
    }
    if (label < 0 || label >= static_cast<double>(classes) || label != std::floor(label)) {
      fail("{}: the label of sample {} is {}, but must be a whole number {}", column.place(rows[index]), rows[index],
           label,
           label < 0 && classes == kMaxClasses ? "that is not negative" : tinfer::format("from 0 to {}", classes - 1));
    }
    labels.data<int64_t>()[index] = static_cast<int64_t>(label);
  }
  return labels;
}

int64_t count_classes(const Column& labels) {
  if (const std::optional<int64_t> width = one_hot_width(labels)) return *width;
  constexpr int64_t kRowsAtOnce = 4096;
  const ReadRows read = labels.open(false);
  int64_t largest = 0;
  for (int64_t first = 0; first < labels.shape[0]; first += kRowsAtOnce) {
    std::vector<int64_t> rows(std::min(kRowsAtOnce, labels.shape[0] - first));
    std::iota(rows.begin(), rows.end(), first);
    const Tensor some = read_class_labels(labels, read, rows, kMaxClasses);
    largest = std::max(largest, std::ranges::max(some.values<int64_t>()));
  }
  return largest + 1;
}

BatchLayout guess_layout(const Shape& shape) {
  constexpr int64_t kMostChannels = 4;
  if (shape.rank() == 3) return BatchLayout::nhw;
  if (shape.rank() != 4 || std::min(shape[1], shape[3]) > kMostChannels) return BatchLayout::other;
  return shape[1] < shape[3] ? BatchLayout::nchw : BatchLayout::nhwc;
}

/// Fisher and Yates's shuffle; `std::shuffle` differs between standard libraries.
std::vector<int64_t> shuffled_order(int64_t count, uint64_t seed) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  SampleRandom random(seed, 0);
  for (int64_t last = count - 1; last > 0; --last) std::swap(order[last], order[random.up_to(last)]);
  return order;
}

}  // namespace

/// A source, and what has been read of it so far.
struct DatasetContents {
  DatasetContents(std::string name, DatasetSource opened, const DatasetOptions& options)
      : place(std::move(name)), source(std::move(opened)) {
    if (!options.class_count) return;
    if (*options.class_count < 1 || *options.class_count > kMaxClasses) {
      fail(ErrorCode::usage, "the class count must be from 1 to {}, got {}", kMaxClasses, *options.class_count);
    }
    source.class_count = options.class_count;
  }

  const SplitColumns& columns(Split split) const {
    require(source[split] != nullptr, "{}: there is no {} split, only a {} split", place, split,
            split == Split::test ? Split::train : Split::test);
    const std::scoped_lock lock(mutex_);
    std::optional<SplitColumns>& known = columns_[static_cast<size_t>(split)];
    if (!known) {
      SplitColumns opened = source[split]();
      check_columns(opened);
      known = std::move(opened);
    }
    return *known;
  }

  int64_t class_count() const {
    if (source.class_count) return *source.class_count;
    const std::scoped_lock lock(mutex_);
    if (counted_classes_ == 0) {
      const auto count = [&](Split split) { return source[split] ? count_classes(columns(split).labels) : 0; };
      counted_classes_ = std::max(count(Split::train), count(Split::test));
    }
    return counted_classes_;
  }

  std::string place;
  DatasetSource source;

 private:
  mutable std::recursive_mutex mutex_;
  mutable std::array<std::optional<SplitColumns>, 2> columns_;
  mutable int64_t counted_classes_ = 0;
};

struct Batches::State {
  SplitColumns columns;
  ReadRows read_images;
  ReadRows read_labels;
  int64_t classes;
  int64_t count;
  int64_t batch_size;
  std::vector<int64_t> order;  ///< Empty unless shuffled.
  int64_t position = 0;
};

Batches::Batches(std::unique_ptr<State> state) : state_(std::move(state)) {}
Batches::Batches(Batches&& other) noexcept = default;
Batches& Batches::operator=(Batches&& other) noexcept = default;
Batches::~Batches() = default;

int64_t Batches::size() const { return ceil_div(state_->count, state_->batch_size); }

std::optional<Batch> Batches::next() {
  State& state = *state_;
  // Until this batch is read the pass counts as over, since an error leaves the streams out of step.
  const int64_t first = std::exchange(state.position, state.count);
  if (first == state.count) return {};
  Batch batch{.indices = Tensor(DType::int64, {std::min(state.batch_size, state.count - first)})};
  const std::span<int64_t> rows = batch.indices.values<int64_t>();
  int64_t position = first;
  for (int64_t& row : rows) row = state.order.empty() ? position++ : state.order[position++];
  batch.labels = read_class_labels(state.columns.labels, state.read_labels, rows, state.classes);
  batch.images = state.read_images(rows);
  batch.layout = state.columns.layout.value_or(guess_layout(batch.images.shape()));
  state.position = position;
  return batch;
}

Dataset Dataset::open(const std::filesystem::path& path, const DatasetOptions& options) {
  return Dataset(std::make_shared<DatasetContents>(path, open_source(path, options), options));
}

Dataset Dataset::of(const Examples& train, const Examples& test, const DatasetOptions& options) {
  DatasetSource source{.format = "memory"};
  for (const Split split : {Split::train, Split::test}) {
    const Examples& given = split == Split::train ? train : test;
    if (!given.images.defined() && !given.labels.defined()) continue;
    const SplitColumns columns{
        .images = memory_column(tinfer::format("the array of {} images", split), given.images.retained()),
        .labels = memory_column(tinfer::format("the array of {} labels", split), given.labels.retained())};
    check_columns(columns);
    source[split] = [columns] { return SplitColumns(columns); };
  }
  require(!source.empty(), "there are no samples: a data set needs a train or a test split");
  return Dataset(std::make_shared<DatasetContents>("the data set", std::move(source), options));
}

bool Dataset::has(Split split) const { return contents_->source[split] != nullptr; }
int64_t Dataset::size(Split split) const { return has(split) ? contents_->columns(split).images.shape[0] : 0; }
int64_t Dataset::class_count() const { return contents_->class_count(); }
const std::vector<std::string>& Dataset::class_names() const { return contents_->source.class_names; }
std::string_view Dataset::format() const { return contents_->source.format; }

Batches Dataset::batches(Split split, const BatchOptions& options) const {
  if (options.size < 1) fail(ErrorCode::usage, "the batch size must be at least 1, got {}", options.size);
  const SplitColumns& columns = contents_->columns(split);
  const int64_t count = columns.images.shape[0];
  return Batches(std::make_unique<Batches::State>(
      Batches::State{.columns = columns,
                     .read_images = columns.images.open(options.seed.has_value()),
                     .read_labels = columns.labels.open(options.seed.has_value()),
                     .classes = contents_->source.class_count.value_or(kMaxClasses),
                     .count = count,
                     .batch_size = options.size,
                     .order = options.seed ? shuffled_order(count, *options.seed) : std::vector<int64_t>()}));
}

std::string_view to_string(Split split) { return split == Split::train ? "train" : "test"; }

std::string_view to_string(BatchLayout layout) {
  constexpr std::string_view kNames[] = {"other", "NHW", "NHWC", "NCHW"};
  return kNames[static_cast<size_t>(layout)];
}

}  // namespace tinfer
