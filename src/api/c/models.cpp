#include <algorithm>

#include "api/c/boundary.hpp"
#include "tinfer/inspect.hpp"

namespace tinfer::c {
namespace {

static_assert(TINFER_MAX_RANK == kMaxRank);

/// An array of `tinfer_info`, and all that it points to.
class InfoArray {
 public:
  template <class Info>
  explicit InfoArray(const std::vector<Info>& values) {
    for (const ValueInfo& value : values) add(value);
  }

  const tinfer_info* data() const { return infos_.data(); }
  size_t size() const { return infos_.size(); }

 private:
  struct Backing {
    ValueInfo value;
    std::vector<int64_t> shape;
    std::vector<const char*> expressions;
  };

  void add(const ValueInfo& source) {
    auto& [value, shape, expressions] = *backings_.emplace_back(std::make_unique<Backing>(Backing{source}));
    for (size_t axis = 0; value.shape && axis < value.shape->size(); ++axis) {
      shape.push_back((*value.shape)[axis].value.value_or(-1));
      expressions.push_back((*value.shape)[axis].text.c_str());
    }
    infos_.push_back({.name = value.name.c_str(),
                      .kind = static_cast<tinfer_kind>(value.kind),
                      .optional = value.optional ? 1 : 0,
                      .dtype = static_cast<tinfer_dtype>(value.dtype),
                      .rank = value.shape ? static_cast<int>(shape.size()) : -1,
                      .shape = shape.data(),
                      .expressions = expressions.data()});
  }

  std::vector<std::unique_ptr<Backing>> backings_;
  std::vector<tinfer_info> infos_;
};

struct DescribedModel {
  explicit DescribedModel(const Model& loaded) : model(loaded) {
    for (const auto& [key, value] : model.metadata()) metadata.push_back({key.c_str(), value.c_str()});
    for (const std::string& text : requirement_texts) requirements.push_back(text.c_str());
  }

  Model model;
  InfoArray inputs{model.inputs()};
  InfoArray outputs{model.outputs()};
  std::vector<tinfer_property> metadata;
  std::vector<std::string> requirement_texts = model.requirements();
  std::vector<const char*> requirements;
};

std::span<const std::byte> bytes_at(const void* bytes, size_t size) {
  return given(static_cast<const std::byte*>(bytes), size, "bytes");
}

template <class Source>
InfoArray infer_values(const Source& source, LoadOptions options) {
  options.optimize = false;
  Inspection inspection = inspect(source, options);
  for (const Error& problem : inspection.problems) {
    if (problem.code() != ErrorCode::unsupported) throw Error(problem);
  }
  std::erase_if(inspection.graph.values, [](const EdgeInfo& value) { return value.name.empty(); });
  return InfoArray(inspection.graph.values);
}

}  // namespace
}  // namespace tinfer::c

using namespace tinfer;
using namespace tinfer::c;

struct tinfer_model {
  DescribedModel described;
};

struct tinfer_inspection {
  InfoArray values;
};

const Model& tinfer::c::model_of(const tinfer_model* model) { return given(model, "model")->described.model; }

tinfer_status tinfer_model_load(const char* path, const tinfer_load_options* options, tinfer_model** model) {
  return create(model, [&] { return DescribedModel(Model::load(given(path, "path"), load_options_of(options))); });
}

tinfer_status tinfer_loader_load(const tinfer_loader* loader, const char* path, tinfer_model** model) {
  return create(model,
                [&] { return DescribedModel(Model::load(given(path, "path"), given(loader, "loader")->options)); });
}

tinfer_status tinfer_model_load_bytes(const void* bytes, size_t size, const tinfer_load_options* options,
                                      tinfer_model** model) {
  return create(model, [&] { return DescribedModel(Model::load(bytes_at(bytes, size), load_options_of(options))); });
}

tinfer_status tinfer_loader_load_bytes(const tinfer_loader* loader, const void* bytes, size_t size,
                                       tinfer_model** model) {
  return create(model,
                [&] { return DescribedModel(Model::load(bytes_at(bytes, size), given(loader, "loader")->options)); });
}

tinfer_status tinfer_model_precision(const tinfer_model* model, tinfer_precision* precision) {
  return guarded([&] { *given(precision, "precision") = static_cast<tinfer_precision>(model_of(model).precision()); });
}

void tinfer_model_free(tinfer_model* model) { delete model; }

tinfer_status tinfer_model_describe(const tinfer_model* model, tinfer_description* description) {
  return guarded([&] {
    const DescribedModel& source = given(model, "model")->described;
    *given(description, "description") = {.inputs = source.inputs.data(),
                                          .input_count = source.inputs.size(),
                                          .outputs = source.outputs.data(),
                                          .output_count = source.outputs.size(),
                                          .metadata = source.metadata.data(),
                                          .metadata_count = source.metadata.size(),
                                          .requirements = source.requirements.data(),
                                          .requirement_count = source.requirements.size()};
  });
}

tinfer_status tinfer_model_output_shapes(const tinfer_model* model, tinfer_value* const* inputs, size_t input_count,
                                         tinfer_shape* shapes, size_t output_count) {
  return guarded([&] {
    const auto found = model_of(model).output_shapes(values_of(inputs, input_count));
    require(found.size() == output_count, "expected room for {} shapes, got {}", found.size(), output_count);
    std::ranges::transform(found, given(shapes, output_count, "shapes").begin(), [](const std::optional<Shape>& shape) {
      tinfer_shape result{.rank = shape ? shape->rank() : -1};
      if (shape) std::ranges::copy(*shape, result.sizes);
      return result;
    });
  });
}

tinfer_status tinfer_inspect(const char* path, const tinfer_load_options* options, tinfer_inspection** inspection) {
  return create(inspection, [&] { return infer_values(given(path, "path"), load_options_of(options)); });
}

tinfer_status tinfer_loader_inspect(const tinfer_loader* loader, const char* path, tinfer_inspection** inspection) {
  return create(inspection, [&] { return infer_values(given(path, "path"), given(loader, "loader")->options); });
}

tinfer_status tinfer_inspect_bytes(const void* bytes, size_t size, const tinfer_load_options* options,
                                   tinfer_inspection** inspection) {
  return create(inspection, [&] { return infer_values(bytes_at(bytes, size), load_options_of(options)); });
}

tinfer_status tinfer_loader_inspect_bytes(const tinfer_loader* loader, const void* bytes, size_t size,
                                          tinfer_inspection** inspection) {
  return create(inspection, [&] { return infer_values(bytes_at(bytes, size), given(loader, "loader")->options); });
}

void tinfer_inspection_free(tinfer_inspection* inspection) { delete inspection; }

tinfer_status tinfer_inspection_values(const tinfer_inspection* inspection, const tinfer_info** values, size_t* count) {
  return guarded([&] {
    *given(values, "values") = given(inspection, "inspection")->values.data();
    *given(count, "count") = inspection->values.size();
  });
}
