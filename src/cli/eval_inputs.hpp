// From a data set's batches to what a model takes.
#pragma once

#include <optional>

#include "cli/eval_options.hpp"
#include "tinfer/dataset.hpp"
#include "tinfer/image.hpp"

namespace tinfer::cli {

/// A batch. If it holds images it has rank 4.
struct Samples {
  Tensor tensor;
  bool channels_last = false;
};

/// Any number of threads may use it at once.
class BatchFitter {
 public:
  BatchFitter(const Model& model, size_t input, const EvalOptions& options);

  /// Opens the data so that image files come out preprocessed. It must come before the rest.
  Dataset open(const std::string& path);

  /// The only batch size that the model takes, if there is one.
  std::optional<int64_t> fixed_batch() const;

  /// The batch with the model's scale, dtype and order of channels. Unless `quiet`, it says on stderr what it did.
  Samples prepare(const Batch& batch, bool quiet = true) const;

  /// The model's input: augmented, in its shape, and padded with zeros to a fixed batch size.
  Tensor finish(Samples samples, const Augmentation& augmentation, int64_t first_index) const;

 private:
  Preprocessing image_steps() const;
  Samples view(const Batch& batch) const;
  Samples scaled(Samples samples, bool quiet) const;
  bool wants_channels_last(const Samples& samples) const;
  bool accepts(const Shape& shape) const;
  Shape input_shape(const Shape& shape) const;

  const Model& model_;
  size_t index_;
  const ValueInfo& input_;
  const EvalOptions& options_;
  std::optional<Preprocessing> steps_;  ///< For arrays, if they need more than arithmetic.
  bool flagged_ = false;                ///< Whether any flag says how to preprocess.
  bool preprocessed_ = false;           ///< Whether the data set does that itself.
};

}  // namespace tinfer::cli
