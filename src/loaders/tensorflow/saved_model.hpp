// A SavedModel: a folder with the graph and its signatures in saved_model.pb, and a checkpoint in variables/.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "core/file.hpp"
#include "loaders/load.hpp"

namespace tinfer {

/// Opens a model's file, which for a folder is the saved_model.pb in it.
std::shared_ptr<const File> open_model_file(const std::string& path);

LoadedModel load_saved_model(const std::shared_ptr<const File>& file, const LoadOptions& options);

/// The files of the checkpoint: from each one's place relative to the folder, to its path.
std::map<std::string, std::string> checkpoint_files(const File& saved_model);

}  // namespace tinfer
