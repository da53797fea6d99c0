// Batches on their way from the thread that reads to those that run the model.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "tinfer/dataset.hpp"

namespace tinfer::cli {

class BatchQueue {
 public:
  explicit BatchQueue(size_t capacity) : capacity_(capacity) {}

  /// Waits for room. Returns false if the queue is closed.
  bool push(Batch batch) {
    std::unique_lock lock(mutex_);
    // Refilling half of the queue at a time spares most switches between threads.
    if (batches_.size() >= capacity_) room_.wait(lock, [&] { return closed_ || batches_.size() <= capacity_ / 2; });
    if (closed_) return false;
    batches_.push_back(std::move(batch));
    filled_.notify_one();
    return true;
  }

  /// Waits for a batch. There is none once the queue is closed and empty.
  std::optional<Batch> pop() {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [&] { return closed_ || !batches_.empty(); });
    if (batches_.empty()) return std::nullopt;
    Batch batch = std::move(batches_.front());
    batches_.pop_front();
    if (batches_.size() <= capacity_ / 2) room_.notify_one();
    return batch;
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    room_.notify_all();
    filled_.notify_all();
  }

 private:
  size_t capacity_;
  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable filled_;
  std::deque<Batch> batches_;
  bool closed_ = false;
};

}  // namespace tinfer::cli
