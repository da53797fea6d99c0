#include "loaders/tensorflow/saved_model.hpp"

#include <saved_model.pb.h>

#include <algorithm>
#include <filesystem>

#include "core/error.hpp"
#include "loaders/content.hpp"
#include "loaders/model_folder.hpp"
#include "loaders/signatures.hpp"
#include "loaders/tensorflow/bundle.hpp"
#include "loaders/tensorflow/importer.hpp"
#include "loaders/tensorflow/tensors.hpp"
#include "loaders/tensorflow/variable_writes.hpp"

namespace tinfer {
namespace {

bool path_exists(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

/// The checkpoint is beside the file or, if that is a link with none beside it, beside its target.
std::string checkpoint_prefix(const File& file) {
  require(!file.path().empty(), "a SavedModel that is given as bytes has no folder with its variables");
  const std::filesystem::path beside = std::filesystem::path(file.path()).replace_filename("variables");
  std::error_code ignored;
  const auto beside_target = std::filesystem::canonical(file.path(), ignored).replace_filename("variables");
  return (!path_exists(beside) && path_exists(beside_target) ? beside_target : beside) / "variables";
}

/// Links among its files may not lead out of the model's folder.
Bundle open_checkpoint(const File& file) {
  const auto check = [&](const std::filesystem::path& path) {
    resolve_in_model_folder(file.path(), "variables" / path.filename(), "checkpoint file");
  };
  const std::string prefix = checkpoint_prefix(file);
  check(prefix + ".index");
  Bundle bundle(prefix);
  std::ranges::for_each(bundle.files(), check);
  return bundle;
}

/// Of several, the one to serve on a CPU has just the tag "serve".
const tf::MetaGraphDef& choose_meta_graph(const tf::SavedModel& model) {
  require(!model.meta_graphs().empty(), "the SavedModel has no graph");
  const tf::MetaGraphDef* chosen = nullptr;
  std::vector<std::string> tag_sets;
  for (const tf::MetaGraphDef& graph : model.meta_graphs()) {
    const auto& tags = graph.meta_info_def().tags();
    tag_sets.push_back(join(tags, "+"));
    if (model.meta_graphs_size() > 1 && std::find(tags.begin(), tags.end(), "serve") == tags.end()) continue;
    if (chosen == nullptr || tags.size() < chosen->meta_info_def().tags_size()) chosen = &graph;
  }
  require(chosen != nullptr, "no graph has the tag 'serve'; their tags are: {}", join(tag_sets, ", "));
  return *chosen;
}

std::vector<GraphDefPort> signature_ports(const google::protobuf::RepeatedPtrField<tf::SignatureDef::Port>& stored) {
  std::vector<GraphDefPort> ports;
  for (const auto& port : stored) {
    const tf::TensorInfo& info = port.value();
    if (info.name().empty()) {
      fail(ErrorCode::unsupported, "the signature's '{}' is a sparse or ragged tensor, which is not supported",
           port.key());
    }
    ports.push_back({.name = port.key(), .tensor = info.name()});
    if (info.has_tensor_shape()) ports.back().declared = tensorflow_declaration(info.dtype(), info.tensor_shape());
  }
  std::ranges::sort(ports, comes_before_by_name, &GraphDefPort::name);
  return ports;
}

/// Gives each variable its value. The checkpoint is opened only if one is needed.
class SavedVariables {
 public:
  SavedVariables(const tf::MetaGraphDef& meta, const File& file, const std::vector<GraphDefPort>& fetches)
      : file_(file),
        has_assets_(!meta.asset_file_def().empty()),
        places_(trace_writes(meta.graph_def(), {meta.saver_def().restore_op_name()})) {
    std::vector<std::string_view> targets;
    targets.reserve(fetches.size());
    for (const GraphDefPort& fetch : fetches) targets.push_back(fetch.tensor);
    changed_ = trace_writes(meta.graph_def(), targets);
  }

  OpPtr value_of(const tf::NodeDef& variable) {
    const auto place = places_.find(variable.name());
    if (changed_.contains(variable.name())) {
      fail(ErrorCode::unsupported,
           "the signature reads and changes the variable '{}', but a model keeps no state; pass it as an input and an "
           "output",
           variable.name());
    }
    if (place == places_.end() || place->second.key.empty()) {
      fail(ErrorCode::unsupported, "the variable '{}' is not restored from the checkpoint{}", variable.name(),
           has_assets_ ? "; assets are not supported" : "");
    }
    if (!bundle_) bundle_ = open_checkpoint(file_);
    try {
      return bundle_->constant(place->second.key, place->second.part);
    } catch (const Error& error) {
      throw error.within(format("variable '{}'", variable.name()));
    }
  }

 private:
  const File& file_;
  bool has_assets_;  // The path of each is in a variable.
  std::map<std::string, VariableWrite> places_;
  std::map<std::string, VariableWrite> changed_;
  std::optional<Bundle> bundle_;
};

}  // namespace

std::shared_ptr<const File> open_model_file(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) return File::open(path);
  const std::filesystem::path folder = path;
  if (path_exists(folder / "saved_model.pb")) return File::open(folder / "saved_model.pb");
  if (path_exists(folder / "saved_model.pbtxt")) {
    fail(ErrorCode::unsupported, "this SavedModel is in text form; save it with as_text=False");
  }
  require(!path_exists(folder / "checkpoint") && !path_exists(folder / "variables.index"),
          "this folder is a checkpoint, which has weights but no graph; {}", kExportCheckpoint);
  fail("this is a directory with no saved_model.pb in it");
}

LoadedModel load_saved_model(const std::shared_ptr<const File>& file, const LoadOptions& options) {
  std::vector<Route> routes = graph_def_routes();
  routes.insert(routes.end(), {{"SavedModel", 2, "MetaGraphDef"}, {"MetaGraphDef", 2, "GraphDef"}});
  google::protobuf::Arena arena;
  tf::SavedModel& saved = *tf::SavedModel::default_instance().New(&arena);
  require(saved.ParseFromString(read_skeleton(*file, "SavedModel", routes)), "the SavedModel is damaged");
  const tf::MetaGraphDef& meta = choose_meta_graph(saved);

  std::map<std::string, const tf::SignatureDef*> signatures;
  for (const auto& entry : meta.signature_def()) {
    if (!entry.key().starts_with("__saved_model_")) signatures[entry.key()] = &entry.value();
  }
  std::vector<std::string> names;
  names.reserve(signatures.size());
  for (const auto& [name, signature] : signatures) names.push_back(name);

  GraphDefRequest request;
  std::string chosen;
  if (names.empty() && options.signature.empty()) {
    require(!options.outputs.empty(),
            "the SavedModel has no signature; save it with tf.saved_model.save(model, 'folder', signatures=function)");
  } else {
    chosen = names[choose_signature(names, options.signature)];
    request.feeds = signature_ports(signatures[chosen]->inputs());
    request.fetches = signature_ports(signatures[chosen]->outputs());
  }
  SavedVariables variables(meta, *file, request.fetches);
  request.variable = [&](const tf::NodeDef& node) { return variables.value_of(node); };
  LoadedModel model = import_graph_def(meta.graph_def(), file, request, options);
  model.metadata = {{"format", "TensorFlow SavedModel"},
                    {"producer", "TensorFlow " + meta.meta_info_def().tensorflow_version()},
                    {"signature", chosen},
                    {"signatures", join(names, ", ")}};
  return model;
}

std::map<std::string, std::string> checkpoint_files(const File& saved_model) {
  std::map<std::string, std::string> files;
  if (saved_model.path().empty() || !path_exists(checkpoint_prefix(saved_model) + ".index")) return files;
  for (const std::string& path : open_checkpoint(saved_model).files()) {
    files["variables" / std::filesystem::path(path).filename()] = path;
  }
  return files;
}

}  // namespace tinfer
