// The command line: its flags, and the exit status of each kind of failure.

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <exception>
#include <new>

#include "cli/eval_options.hpp"
#include "cli/limits.hpp"
#include "cli/log.hpp"
#include "cli/options.hpp"
#include "tinfer/error.hpp"

namespace tinfer::cli {
namespace {

struct CommandLine {
  CommonOptions common;
  RunOptions run;
  DumpOptions dump;
  BenchOptions bench;
  CompareOptions compare;
  EvalOptions eval;
  std::vector<std::string> folders;
  std::vector<std::string> limits;
  double timeout = 0;
  bool verbose = false;
};

CLI::Validator within(double least, double most) {
  const auto check = [=](const std::string& text) {
    double value = 0;
    const bool valid = CLI::detail::lexical_cast(text, value) && value >= least && value <= most;
    return valid ? ""
                 : "expected a number from " + CLI::detail::to_string(least) + " to " + CLI::detail::to_string(most) +
                       ", got " + text;
  };
  return {check, ""};
}

/// An option that may be repeated. Each use takes one value, so that it cannot swallow the input files after it.
void add_list(CLI::App& app, const char* name, std::vector<std::string>& values, const char* form, const char* help) {
  app.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
}

void add_engine_options(CLI::App& app, CommandLine& line) {
  CommonOptions& options = line.common;
  app.add_option("--threads", options.threads, "Default: as many as the process may use")->check(within(1, 1024));
  const auto set_precision = [&options](const std::string& name) {
    if (name == "bf16") options.precision = Precision::bf16;
    if (name == "bf16" || name == "f32") return;
    throw Error(ErrorCode::usage, "--precision " + name + " is not supported: expected f32 or bf16");
  };
  app.add_option_function<std::string>("--precision", set_precision, "The arithmetic of products")
      ->type_name("f32|bf16");
  const auto check_device = [](const std::string& name) {
    if (name == "cpu") return;
    throw Error(name == "cuda" ? ErrorCode::unsupported : ErrorCode::usage,
                "--device " + name + " is not supported: expected cpu");
  };
  app.add_option_function<std::string>("--device", check_device, "Where to run")->type_name("cpu");
  app.add_flag("--no-optimize", options.no_optimize, "Keep the graph as written, on the plain operators");
  add_list(app, "--skip-pass", options.skip_passes, "NAME", "Leave out one pass of the optimizer");
  add_list(app, "--plugin", options.plugins, "FILE", "Use the operators and backends of a shared library");
  app.add_option("--timeout", line.timeout, "End with status 5 if the command takes longer")
      ->type_name("SECONDS")
      ->check(within(0, 1e9));
  add_list(app, "--max", line.limits, "NAME=N", ("Set a limit; N may end in K, M, G or T" + describe_limits()).c_str());
  app.add_flag("--json", options.json, "Print the result as JSON");
  app.add_flag("-v,--verbose", line.verbose, "Log each step to stderr");
}

/// A subcommand that takes one model.
CLI::App& add_subcommand(CLI::App& parent, const char* name, const char* help, CommandLine& line) {
  CLI::App& app = *parent.add_subcommand(name, help);
  CommonOptions& options = line.common;
  app.add_option("model", options.model, "An ONNX or TFLite file, a frozen graph, or a SavedModel folder")
      ->type_name("FILE")
      ->required();
  app.add_option("--signature", options.signature, "Default: serving_default, or the only one")->type_name("NAME");
  add_list(app, "--input", options.inputs, "NAME", "Make this tensor of a TensorFlow graph an input");
  add_list(app, "--set", options.symbols, "N=4", "Give a symbolic dimension a size");
  add_list(app, "--shape", options.shapes, "x=1,3,H,W", "Give an input a shape");
  add_engine_options(app, line);
  return app;
}

void add_image_options(CLI::App& app, ImageOptions& options) {
  const auto add = [&](const char* name, auto& value, const char* form, const char* help) {
    return app.add_option(name, value, help)->type_name(form)->group("Images");
  };
  add("--preprocess", options.preset, "NAME", "A preset, which the flags below override")
      ->check(CLI::IsMember({"imagenet"}));
  add("--resize", options.resize, "N|HxW", "Resize the shorter side to N, or both sides");
  add("--center-crop", options.crop, "N|HxW", "Then keep the centre");
  add("--scale", options.scale, "1/255", "Multiply each byte by this");
  add("--mean", options.mean, "R,G,B", "Then subtract this")->delimiter(',')->allow_extra_args(false);
  add("--std", options.deviation, "R,G,B", "Then divide by this")->delimiter(',')->allow_extra_args(false);
  add("--layout", options.layout, "NAME", "Where the input's shape does not tell")
      ->check(CLI::IsMember({"nchw", "nhwc"}));
  app.add_flag("--bgr", options.bgr, "Put blue first")->group("Images");
}

void add_input_options(CLI::App& app, InputOptions& options) {
  app.add_option("inputs", options.files,
                 "A .npy, .pb, PNG or JPEG file, by position or as NAME=FILE; or a .npz, by key")
      ->type_name("FILE");
  add_image_options(app, options.images);
  app.add_flag("--random", options.random, "Make up the inputs that are not given");
  app.add_option("--seed", options.seed, "The seed of --random")->capture_default_str();
  app.add_flag("--cast", options.fit.cast, "Convert arrays to the inputs' dtypes even if values are lost");
  app.add_flag("--transpose", options.fit.transpose, "Turn HWC arrays into CHW, or the reverse");
}

void add_run_options(CLI::App& app, RunOptions& options) {
  add_input_options(app, options.inputs);
  app.add_option("-o", options.save_to, "Save the outputs as .npz, or a single one as .npy")->type_name("FILE");
  add_list(app, "--output", options.outputs, "NAME", "Compute this tensor in place of the model's outputs");
  app.add_option("--top", options.top, "Show the K highest scores along the last axis")
      ->type_name("K")
      ->check(within(1, 1e9));
  app.add_option("--labels", options.labels, "Class names for --top, one a line")->type_name("FILE");
  add_list(app, "--expect", options.expect, "FILE",
           "Compare the outputs with this file, in any form that an input takes");
  app.add_option("--rtol", options.rtol, "Relative tolerance of --expect")
      ->capture_default_str()
      ->check(within(0, 1e9));
  app.add_option("--atol", options.atol, "Absolute tolerance of --expect")
      ->capture_default_str()
      ->check(within(0, 1e9));
}

void add_dump_options(CLI::App& app, DumpOptions& options) {
  auto* optimized = app.add_flag("--optimized", options.optimized, "Show the graph that runs, after the optimizer");
  add_list(app, "--filter", options.filters, "TEXT", "Show only nodes with this in their name, operator or outputs");
  app.add_flag("--constants", options.constants, "Show weights and other constants on their own");
  app.add_flag("--dot", options.dot, "Print the graph for Graphviz")->excludes("--json");
  app.add_option("--save", options.save_to, "Save a copy of the model that declares the type of every tensor")
      ->type_name("FILE")
      ->excludes(optimized);
  app.add_option("--explain", options.explain, "Show why a tensor has its dtype and shape")
      ->type_name("TENSOR")
      ->excludes("--optimized", "--filter", "--constants", "--dot", "--save");
}

void add_bench_options(CLI::App& app, BenchOptions& options) {
  add_input_options(app, options.inputs);
  auto* seconds = app.add_option("--seconds", options.seconds, "How long to measure")->capture_default_str();
  seconds->check(within(0, 86400));
  app.add_option("--runs", options.runs, "How many runs to measure")
      ->check(within(1, BenchOptions::kMaxRuns))
      ->excludes(seconds);
  app.add_flag("--profile", options.profile, "Show the time and GFLOP/s of each node and operator");
  app.add_option("--trace", options.trace, "Write the nodes of one warm run as JSON for Perfetto")->type_name("FILE");
}

void add_compare_options(CLI::App& app, CompareOptions& options) {
  add_input_options(app, options.inputs);
  app.add_option("--tolerance", options.tolerance, "The largest norm of the error, relative to that of the value")
      ->capture_default_str()
      ->check(within(0, 1e9));
}

void add_eval_options(CLI::App& app, EvalOptions& options) {
  const auto add_count = [&](const char* name, auto& value, int least, const char* help) {
    return app.add_option(name, value, help)->type_name("N")->check(within(least, 1e9));
  };
  app.add_option("data", options.data, "An .npz with x and y, IDX or CIFAR-10 files, or a folder per class")
      ->type_name("PATH")
      ->required();
  app.add_option("--split", options.split, "Default: test")->check(CLI::IsMember({"train", "test"}));
  add_count("--limit", options.limit, 1, "Take only the first N samples");
  add_count("--batch", options.batch, 1, "Default: the model's own size, or one that suits the cache");
  app.add_option("--output", options.output, "The tensor with the scores or the label")->type_name("NAME");
  app.add_option("--labels", options.labels, "Class names, one a line")->type_name("FILE");
  app.add_option("-o", options.save_to, "Save the predictions as .npy, or with labels and scores as .npz")
      ->type_name("FILE");
  app.add_flag("--cast", options.fit.cast, "Convert the data to the input's dtype even if values change");
  add_image_options(app, options.images);
  Augmentation& augmentation = options.augmentation;
  for (CLI::Option* option :
       {app.add_flag("--flip", augmentation.flip, "Mirror half of the images"),
        add_count("--crop", augmentation.crop, 0, "Pad by reflecting N pixels, and crop at random"),
        add_count("--cutout", augmentation.cutout, 0, "Set a random square of side N to zero"),
        add_count("--tta", options.copies, 1, "Average the probabilities of N augmented copies"),
        app.add_option("--seed", augmentation.seed, "Default: 0")}) {
    option->group("Augmentations");
  }
}

/// Falls back to float32 if bfloat16 cannot be had, and else widens the tolerances that were not given.
void settle_precision(CommandLine& line, const CLI::App& run_app, const CLI::App& compare_app) {
  CommonOptions& common = line.common;
  if (common.precision == Precision::f32) return;
  common.precision = common.no_optimize ? Precision::f32 : available_precision(common.precision);
  if (common.precision == Precision::f32) {
    return log_warning(common.no_optimize ? "--no-optimize has no bf16 kernels, so the model runs in float32"
                                          : "this CPU has no AVX512_BF16 instructions, so the model runs in float32");
  }
  if (run_app.count("--rtol") + run_app.count("--atol") == 0) line.run.norm_tolerance = kBf16Tolerance;
  if (compare_app.count("--tolerance") == 0) line.compare.tolerance = kBf16Tolerance;
}

int execute(int argc, char** argv) {
  CommandLine line;
  CLI::App app("Runs, inspects and times ONNX and TensorFlow models.", "tinfer");
  app.set_version_flag("--version", "tinfer " TINFER_VERSION);
  app.footer(
      "Exit status: 0 done, 1 a comparison failed, 2 usage, 3 bad model or input, 4 unsupported, 5 over a limit");
  app.require_subcommand(0, 1);

  CLI::App& run_app = add_subcommand(app, "run", "Run a model once and show its outputs", line);
  add_run_options(run_app, line.run);
  CLI::App& dump_app = add_subcommand(app, "dump", "Show the dtype and shape of every tensor", line);
  add_dump_options(dump_app, line.dump);
  CLI::App& bench_app = add_subcommand(app, "bench", "Measure load time, latency and memory", line);
  add_bench_options(bench_app, line.bench);
  CLI::App& compare_app = add_subcommand(app, "compare", "Check optimised against plain execution", line);
  add_compare_options(compare_app, line.compare);
  CLI::App& eval_app = add_subcommand(app, "eval", "Measure accuracy over a labelled data set", line);
  add_eval_options(eval_app, line.eval);
  CLI::App& verify_app = *app.add_subcommand("verify", "Run folders in ONNX's test layout");
  verify_app.add_option("folders", line.folders, "Cases, or folders of them")->type_name("DIR")->required();
  add_engine_options(verify_app, line);
  CLI::App& ops_app = *app.add_subcommand("ops", "List the supported operators, opsets and dtypes");
  ops_app.add_flag("--json", line.common.json, "Print the result as JSON");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    if (app.get_subcommands().empty() && argc > 1 && argv[1][0] != '-') {
      std::string names;
      for (const CLI::App* command : app.get_subcommands({}))
        names += (names.empty() ? "" : ", ") + command->get_name();
      throw Error(ErrorCode::usage, "'" + std::string(argv[1]) + "' is not a command; the commands are " + names);
    }
    throw Error(ErrorCode::usage, std::string(error.what()) + " (see --help)");
  }
  for (const std::string& assignment : line.limits) apply_limit(assignment);
  if (line.timeout > 0) end_process_after(line.timeout);
  if (line.verbose) enable_info_logs();
  settle_precision(line, run_app, compare_app);
  if (run_app.parsed()) return run(line.common, line.run);
  if (line.dump.explain) return explain_tensor(line.common, *line.dump.explain);
  if (dump_app.parsed()) return dump(line.common, line.dump);
  if (bench_app.parsed()) return bench(line.common, line.bench);
  if (compare_app.parsed()) return compare_with_plain(line.common, line.compare);
  if (eval_app.parsed()) return evaluate(line.common, line.eval);
  if (verify_app.parsed()) return verify(line.common, line.folders);
  if (ops_app.parsed()) return list_operators(line.common.json);
  std::fputs(app.help().c_str(), stderr);
  return static_cast<int>(ErrorCode::usage);
}

int report(ErrorCode code, const char* message) {
  log_error(message);
  return static_cast<int>(code);
}

}  // namespace
}  // namespace tinfer::cli

int main(int argc, char** argv) {
  using tinfer::ErrorCode;
  using tinfer::cli::report;
  // A closed pipe or a limit on the size of files then fails the write, which is reported.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  tinfer::cli::start_logging();
  try {
    const int status = tinfer::cli::execute(argc, argv);
    const bool written = std::fflush(stdout) == 0 && !std::ferror(stdout);
    return written ? status : report(ErrorCode::invalid, "cannot write to stdout");
  } catch (const tinfer::Error& error) {
    return report(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return report(ErrorCode::limit, "out of memory");
  } catch (const std::exception& error) {
    return report(ErrorCode::invalid, error.what());
  }
}
