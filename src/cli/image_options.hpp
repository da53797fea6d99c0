// What the command line says of images.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tinfer/image.hpp"

namespace tinfer::cli {

/// Each flag that is given overrides its part of the preset.
struct ImageOptions {
  std::string preset;
  std::string resize;  ///< "256" or "224x224"
  std::string crop;    ///< "224" or "224x224"
  std::string scale;   ///< "0.5" or "1/255"
  std::vector<float> mean;
  std::vector<float> deviation;
  std::string layout;  ///< "nchw" or "nhwc"
  bool bgr = false;
};

/// Whether the flags say what range the values should have.
bool gives_range(const ImageOptions& options);

/// The steps that the flags ask for, whatever the model.
Preprocessing steps_of_flags(const ImageOptions& options);

/// The steps that the flags ask for, fitted to an input of the model. If they give no range, an integer input gets the
/// bytes as they are, and any other is an error.
Preprocessing preprocessing_for(const ImageOptions& options, const Model& model, size_t input);

/// A command's input files, with the images among them set apart.
struct SortedFiles {
  std::vector<std::vector<std::string>> images;  ///< For each input of the model.
  std::vector<std::string> others;
};

SortedFiles sort_files(const std::vector<std::string>& files, const Model& model);

/// The images as one batch for an input of the model.
Tensor read_images(const std::vector<std::string>& paths, const ImageOptions& options, const Model& model,
                   size_t input);

}  // namespace tinfer::cli
