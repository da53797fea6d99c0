// `tinfer verify`: runs folders in ONNX's test layout, and compares what they give with what they expect.

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "cli/bind_files.hpp"
#include "cli/comparison.hpp"
#include "cli/json.hpp"
#include "cli/load_options.hpp"
#include "cli/options.hpp"
#include "cli/terminal.hpp"
#include "tinfer/tinfer.hpp"

namespace tinfer::cli {
namespace {

namespace fs = std::filesystem;

/// ONNX's defaults, which a case's `data.json` may replace.
struct CaseTolerances {
  double rtol = 1e-3;
  double atol = 1e-7;
};

/// ONNX allows bfloat16 two units in the last place.
constexpr double kLeastBfloat16Rtol = 1.0 / 64;

[[noreturn]] void fail_case(const std::string& message) { throw Error(ErrorCode::invalid, message); }

std::vector<fs::path> subfolders(const fs::path& folder) {
  std::vector<fs::path> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.is_directory()) folders.push_back(entry.path());
  }
  std::ranges::sort(folders);
  return folders;
}

void find_cases(const fs::path& folder, std::vector<fs::path>& cases) {
  if (fs::exists(folder / "model.onnx")) return cases.push_back(folder);
  for (const fs::path& inner : subfolders(folder)) {
    // A link to a folder of cases is not followed, since it may lead in a circle.
    if (!fs::is_symlink(inner) || fs::exists(inner / "model.onnx")) find_cases(inner, cases);
  }
}

CaseTolerances read_tolerances(const fs::path& folder) {
  const CaseTolerances defaults;
  std::ifstream file(folder / "data.json");
  if (!file) return defaults;
  const Json json = Json::parse(file);
  return {.rtol = json.value("rtol", defaults.rtol), .atol = json.value("atol", defaults.atol)};
}

std::vector<Value> read_ports(const fs::path& data, const char* role, const std::vector<ValueInfo>& ports) {
  const auto file = [&](size_t index) { return data / fmt::format("{}_{}.pb", role, index); };
  if (fs::exists(file(ports.size()))) fail_case(fmt::format("there are more {} files than {}s", role, role));
  std::vector<Value> values;
  values.reserve(ports.size());
  for (const ValueInfo& port : ports) values.push_back(load_pb(file(values.size()), message_of(port)).value);
  return values;
}

/// Checks values against what was inferred of them. Sizes that have the same expression must be equal.
class InferenceCheck {
 public:
  bool agrees(const ValueInfo& info, const Value& value) {
    if (value.is_none()) return info.optional;
    if (value.kind() != info.kind) return false;
    if (value.is_tensor()) return agrees(info, value.tensor());
    if (value.kind() == Value::Kind::map) return true;
    return std::ranges::all_of(value.items(),
                               [&](const Value& item) { return !item.is_tensor() || agrees(info, item.tensor()); });
  }

 private:
  bool agrees(const ValueInfo& info, const Tensor& tensor) {
    if (info.dtype != DType::undefined && info.dtype != tensor.dtype()) return false;
    if (!info.shape) return true;
    return std::ranges::equal(*info.shape, tensor.shape(), [&](const Dimension& inferred, int64_t size) {
      if (inferred.value) return *inferred.value == size;
      return inferred.text == "?" || sizes_.try_emplace(inferred.text, size).first->second == size;
    });
  }

  std::map<std::string, int64_t> sizes_;
};

void verify_data_set(const Model& model, Session& session, const fs::path& data, CaseTolerances tolerances) {
  const std::vector<Value> inputs = read_ports(data, "input", model.inputs());
  const std::vector<Value> expected = read_ports(data, "output", model.outputs());
  const std::vector<Value> outputs = session.run(inputs);
  InferenceCheck check;
  for (size_t i = 0; i < inputs.size(); ++i) check.agrees(model.inputs()[i], inputs[i]);  // Learns the symbols.
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ValueInfo& info = model.outputs()[i];
    const double rtol = std::max(tolerances.rtol, info.dtype == DType::bfloat16 ? kLeastBfloat16Rtol : 0);
    const Comparison comparison = compare(outputs[i], expected[i], rtol, tolerances.atol);
    if (!comparison.passed) fail_case(fmt::format("output '{}': {}", info.name, comparison.summary));
    if (!check.agrees(info, outputs[i])) {
      fail_case(
          fmt::format("output '{}' was inferred as {}, and is {}", info.name, to_string(info), to_string(outputs[i])));
    }
  }
}

/// Why the case fails, if it does.
std::optional<std::string> verify_case(const fs::path& folder, const CommonOptions& common) {
  const std::string path = folder / "model.onnx";
  try {
    std::vector<fs::path> data_sets = subfolders(folder);
    std::erase_if(data_sets,
                  [](const fs::path& data) { return !data.filename().string().starts_with("test_data_set_"); });
    if (data_sets.empty()) return "there is no test_data_set_* folder";
    const Model model = Model::load(path, load_options(common));
    Session session(model, {.threads = common.threads});
    for (const fs::path& data : data_sets) verify_data_set(model, session, data, read_tolerances(folder));
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::usage) throw;
    const std::string message = error.what();
    return message.starts_with(path + ": ") ? message.substr(path.size() + 2) : message;
  } catch (const Json::exception& error) {
    return fmt::format("data.json: {}", error.what());
  }
}

}  // namespace

int verify(const CommonOptions& common, const std::vector<std::string>& folders) {
  std::vector<fs::path> cases;
  for (const std::string& folder : folders) {
    if (!fs::is_directory(folder)) fail_case(folder + " is not a folder");
    const size_t before = cases.size();
    find_cases(folder, cases);
    if (cases.size() == before) fail_case("there is no model.onnx in or under " + folder);
  }

  Json failures = Json::object();
  size_t failed = 0;
  for (const fs::path& folder : cases) {
    const auto failure = verify_case(folder, common);
    if (!failure) continue;
    ++failed;
    failures[folder.string()] = *failure;
    if (!common.json) print_line({{"FAIL ", Style::red}, folder.string(), ": ", *failure});
  }
  if (common.json) {
    print_json({{"passed", cases.size() - failed}, {"failed", failed}, {"failures", failures}});
  } else {
    print_line({{fmt::format("{} of {} cases passed", cases.size() - failed, cases.size()),
                 failed == 0 ? Style::green : Style::red}});
  }
  return failed == 0 ? 0 : 1;
}

}  // namespace tinfer::cli
