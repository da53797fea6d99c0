// What the command line says of images.
#pragma once

#include <string>
#include <vector>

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

}  // namespace tinfer::cli
