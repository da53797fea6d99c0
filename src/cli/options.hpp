// The subcommands, and what the command line asks of each. Each returns its exit status or throws tinfer::Error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/image_options.hpp"
#include "tinfer/precision.hpp"

namespace tinfer::cli {

/// The default limit on the relative norm of an error in bfloat16.
inline constexpr double kBf16Tolerance = 5e-2;

/// The options that every subcommand takes.
struct CommonOptions {
  std::string model;
  std::string signature;
  std::vector<std::string> inputs;
  std::vector<std::string> symbols;  ///< "N=4"
  std::vector<std::string> shapes;   ///< "x=1,3,H,W"
  std::vector<std::string> skip_passes;
  std::vector<std::string> plugins;
  int threads = 0;                       ///< 0 is as many as the process may use.
  Precision precision = Precision::f32;  ///< The one in effect.
  bool no_optimize = false;
  bool json = false;
};

/// What the user says of arrays that do not fit the model as they are.
struct FitOptions {
  bool cast = false;       ///< Convert the dtype even if values change.
  bool transpose = false;  ///< Move the channels from last to first, or the reverse.
};

struct InputOptions {
  std::vector<std::string> files;  ///< "file" or "name=file"
  ImageOptions images;
  bool random = false;
  uint32_t seed = 0;
  FitOptions fit;
};

struct RunOptions {
  InputOptions inputs;
  std::vector<std::string> outputs;
  std::string save_to;
  std::string labels;
  std::vector<std::string> expect;
  std::optional<int> top;
  double rtol = 1e-3;
  double atol = 1e-4;
  std::optional<double> norm_tolerance;  ///< In place of those two.
};

struct DumpOptions {
  std::vector<std::string> filters;
  std::string save_to;
  bool constants = false;
  bool dot = false;
  bool optimized = false;
  std::optional<std::string> explain;
};

struct BenchOptions {
  static constexpr int kMaxRuns = 10'000'000;

  InputOptions inputs;
  double seconds = 1;
  std::optional<int> runs;
  bool profile = false;
  std::string trace;
};

struct CompareOptions {
  InputOptions inputs;
  double tolerance = 1e-4;
};

int run(const CommonOptions& common, const RunOptions& options);
int dump(const CommonOptions& common, const DumpOptions& options);
int explain_tensor(const CommonOptions& common, const std::string& tensor);
int bench(const CommonOptions& common, const BenchOptions& options);
int compare_with_plain(const CommonOptions& common, const CompareOptions& options);
int verify(const CommonOptions& common, const std::vector<std::string>& folders);
int list_operators(bool json);

}  // namespace tinfer::cli
