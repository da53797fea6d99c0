// The files beside a model that hold its weights.
#pragma once

#include <string>

namespace tinfer {

/// The path of the file that the model at `model_path` calls `location`. It need not exist yet.
/// A model may name only regular files that, with links followed, are within its own folder or that of the file it
/// links to: in a Hugging Face cache, the model and its data are links into one folder of blobs.
std::string resolve_external_data(const std::string& model_path, const std::string& location);

}  // namespace tinfer
