// The files beside a model that hold its weights.
#pragma once

#include <string>
#include <string_view>

namespace tinfer {

/// The path of the file that the model at `model_path` calls `location`. It need not exist yet.
/// A model may name only regular files that, with links followed, are within its own folder or that of the file it
/// links to: in a Hugging Face cache, the model and its data are links into one folder of blobs.
/// `role` is what errors call the file, as "external data".
std::string resolve_in_model_folder(const std::string& model_path, const std::string& location, std::string_view role);

}  // namespace tinfer
