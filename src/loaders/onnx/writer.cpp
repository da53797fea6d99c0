#include "loaders/onnx/writer.hpp"

#include <tinfer_onnx.pb.h>

#include <filesystem>
#include <optional>

#include "core/error.hpp"
#include "loaders/onnx/stored_tensors.hpp"
#include "loaders/onnx/tensors.hpp"
#include "loaders/skeleton.hpp"

namespace tinfer {
namespace {

namespace fs = std::filesystem;
using onnx::TensorProto;

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code missing;
  return fs::equivalent(a, b, missing);
}

/// Keeps external data within reach of a model that is written to `path`.
class ExternalDataMover {
 public:
  ExternalDataMover(const std::shared_ptr<const File>& source, const std::string& path)
      : reader_(source), source_(source->path()), path_(path), data_path_(path + ".data") {}

  void relocate(TensorProto& tensor) try {
    const ExternalBytes bytes = reader_.find_external(tensor);
    require(!is_same_file(bytes.path, path_), "{} holds its weights, so it cannot be written over", path_);
    replaces_weights_ = replaces_weights_ || is_same_file(bytes.path, data_path_);
    // Other tools' shape inference reads no external data, and a small tensor may be a shape.
    const bool small = bytes.length < kMinSkippedBytes;
    if (!small && is_in_reach(bytes)) return;
    tensor.clear_external_data();
    if (!data_ || data_->path() != bytes.path) data_ = open_named_file(bytes.path);
    if (small) {
      tensor.clear_data_location();
      tensor.set_raw_data(data_->read(bytes.offset, bytes.length));
    } else {
      copy(bytes, tensor);
    }
  } catch (const Error& error) {
    throw error.within(format("tensor '{}'", tensor.name()));
  }

  void commit() {
    if (!writer_) return;
    require(!replaces_weights_, "{} holds its weights, so it cannot be written over", data_path_);
    writer_->commit();
  }

 private:
  // ONNX's own loader follows no links.
  bool is_in_reach(const ExternalBytes& bytes) const {
    std::error_code missing;
    const fs::path folder = fs::canonical(fs::absolute(path_, missing).parent_path(), missing);
    return is_same_file(source_, path_) || (folder / bytes.location).lexically_normal() == bytes.path;
  }

  void copy(const ExternalBytes& bytes, TensorProto& tensor) {
    constexpr uint64_t kChunkBytes = 1 << 20;
    constexpr uint64_t kPageBytes = 4096;  // So that a reader can map each tensor.
    std::error_code missing;
    require(!fs::is_other(path_, missing), "its external data cannot be written beside {}", path_);
    // The user did not name this file, and it may have come with the model.
    require(!fs::is_symlink(data_path_, missing) && !fs::is_other(data_path_, missing),
            "{} is a link or a special file, so its external data is not written there", data_path_);
    if (!writer_) writer_.emplace(data_path_);
    const uint64_t padding = -written_ % kPageBytes;
    writer_->write(std::string(padding, '\0'));
    for (uint64_t done = 0; done < bytes.length; done += kChunkBytes) {
      writer_->write(data_->read(bytes.offset + done, std::min(kChunkBytes, bytes.length - done)));
    }
    const auto set = [&](const char* key, const std::string& value) {
      auto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    set("location", fs::path(data_path_).filename());
    set("offset", std::to_string(written_ + padding));
    set("length", std::to_string(bytes.length));
    written_ += padding + bytes.length;
  }

  TensorReader reader_;
  std::string source_;
  std::string path_;
  std::string data_path_;
  std::shared_ptr<const File> data_;  // The one last read.
  std::optional<AtomicWriter> writer_;
  uint64_t written_ = 0;
  bool replaces_weights_ = false;
};

}  // namespace

void write_onnx_model(onnx::ModelProto& model, const std::shared_ptr<const File>& source, const std::string& path) {
  AtomicWriter writer(path);
  ExternalDataMover external(source, path);
  const StoredTensors tensors(model);
  for (TensorProto* tensor : tensors.all) {
    if (tensor->data_location() == TensorProto::EXTERNAL) {
      external.relocate(*tensor);
    } else if (tensor->has_skipped()) {
      tensor->set_raw_data(source->read(tensor->skipped().offset(), tensor->skipped().length()));
    }
    tensor->clear_skipped();
  }
  if (model.ByteSizeLong() > INT32_MAX) fail(ErrorCode::limit, "it would be over the 2 GB that an ONNX file can hold");
  writer.write(model.SerializeAsString());
  external.commit();
  writer.commit();
}

}  // namespace tinfer
