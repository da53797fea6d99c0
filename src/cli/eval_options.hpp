// What the command line asks of `tinfer eval`.
#pragma once

#include "cli/image_options.hpp"
#include "cli/options.hpp"
#include "tinfer/augment.hpp"

namespace tinfer::cli {

struct EvalOptions {
  std::string data;
  std::string split = "test";
  std::optional<int64_t> limit;
  std::optional<int64_t> batch;
  std::string output;
  std::string labels;
  std::string save_to;
  Augmentation augmentation;
  int copies = 1;  ///< Of each sample, for `--tta`.
  ImageOptions images;
  FitOptions fit;
};

inline bool changes_images(const Augmentation& augmentation) {
  return augmentation.flip || augmentation.crop > 0 || augmentation.cutout > 0;
}

int evaluate(const CommonOptions& common, const EvalOptions& options);

}  // namespace tinfer::cli
