// The options of a load, as C gives them.

#include "api/c/boundary.hpp"

using namespace tinfer;
using namespace tinfer::c;

namespace {

std::vector<std::string> copy_names(const char* const* names, size_t count, const char* list, const char* item) {
  std::vector<std::string> copies;
  for (const char* name : given(names, count, list)) copies.emplace_back(given(name, item));
  return copies;
}

}  // namespace

LoadOptions tinfer::c::load_options_of(const tinfer_load_options* source) {
  if (source == nullptr) return {};
  LoadOptions options{.optimize = source->no_optimize == 0, .threads = source->threads};
  options.log = sink_of(source->log);
  options.outputs = copy_names(source->outputs, source->output_count, "outputs", "an output's name");
  for (const auto& [symbol, value] : given(source->sizes, source->size_count, "sizes")) {
    options.sizes[given(symbol, "a size's symbol")] = value;
  }
  return options;
}

tinfer_status tinfer_loader_create(const tinfer_load_options* options, tinfer_loader** loader) {
  return create(loader, [&] { return load_options_of(options); });
}

void tinfer_loader_free(tinfer_loader* loader) { delete loader; }

tinfer_status tinfer_loader_set_precision(tinfer_loader* loader, tinfer_precision precision) {
  return guarded([&] {
    if (precision != TINFER_PRECISION_F32 && precision != TINFER_PRECISION_BF16) {
      fail(ErrorCode::usage, "the precision is {}, expected TINFER_PRECISION_F32 or TINFER_PRECISION_BF16", precision);
    }
    given(loader, "loader")->options.precision = static_cast<Precision>(precision);
  });
}

tinfer_status tinfer_loader_set_signature(tinfer_loader* loader, const char* signature) {
  return guarded([&] { given(loader, "loader")->options.signature = given(signature, "signature"); });
}

tinfer_status tinfer_loader_set_inputs(tinfer_loader* loader, const char* const* names, size_t count) {
  return guarded(
      [&] { given(loader, "loader")->options.inputs = copy_names(names, count, "names", "an input's name"); });
}

tinfer_status tinfer_loader_set_timeout(tinfer_loader* loader, double seconds) {
  return guarded([&] { given(loader, "loader")->options.timeout_seconds = given_timeout(seconds); });
}
