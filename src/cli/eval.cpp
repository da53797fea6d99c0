// `tinfer eval`: one thread reads batches, while others each run the model on whole batches.

#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "cli/batch_queue.hpp"
#include "cli/bind_files.hpp"
#include "cli/elements.hpp"
#include "cli/eval_inputs.hpp"
#include "cli/eval_report.hpp"
#include "cli/load_options.hpp"
#include "cli/log.hpp"
#include "cli/ranking.hpp"
#include "tinfer/error.hpp"
#include "tinfer/session.hpp"

namespace tinfer::cli {
namespace {

/// The default batch has about this many elements, so that a layer's input and output tend to stay in the L2 cache.
constexpr int64_t kBatchElements = 1 << 16;
constexpr int64_t kLargestDefaultBatch = 256;
/// Threads share a session for batches above this, which would take much memory in a session for each.
constexpr int64_t kLargeBatchElements = 1 << 20;
/// How far the reader may run ahead.
constexpr int64_t kQueuedElements = 1 << 19;

/// How the work is divided.
struct EvalPlan {
  Split split = Split::test;
  int64_t count = 0;
  int64_t batch = 0;
  int sessions = 1;
  int threads_each = 1;
  int64_t queued = 0;
  bool logits = false;
};

size_t data_input(const Model& model) {
  const auto& inputs = model.inputs();
  const auto required = std::ranges::count(inputs, false, &ValueInfo::optional);
  if (required == 1) return std::ranges::find(inputs, false, &ValueInfo::optional) - inputs.begin();
  throw Error(ErrorCode::invalid, fmt::format("expected a model with one input, got one with {}", required));
}

/// The first output that may hold scores; failing that, the first of all.
size_t answer_output(const Model& model) {
  const auto& outputs = model.outputs();
  if (outputs.empty()) throw Error(ErrorCode::invalid, "the model has no output");
  const auto scores = std::ranges::find_if(
      outputs, [](const ValueInfo& output) { return output.kind == Value::Kind::tensor && is_floating(output.dtype); });
  return scores == outputs.end() ? 0 : scores - outputs.begin();
}

Batch first_samples(const Batch& batch, int64_t count) {
  const auto head = [&](const Tensor& tensor) {
    Shape shape = tensor.shape();
    shape[0] = count;
    return Tensor::view(tensor.dtype(), shape, tensor.raw()).copy();
  };
  return {head(batch.images), head(batch.labels), head(batch.indices), batch.layout};
}

/// One pass over the data.
class Evaluation {
 public:
  Evaluation(const Model& model, const BatchFitter& fitter, const EvalOptions& options, const EvalPlan& plan)
      : model_(model), fitter_(fitter), options_(options), plan_(plan), queue_(plan.queued) {}

  /// Returns the seconds that it took, or nothing if single scores turn out to be logits.
  std::optional<double> run(const Dataset& data) {
    Progress progress(plan_.count);
    std::vector<std::future<void>> workers;
    closing_queue([&] {
      for (int i = 0; i < plan_.sessions; ++i) {
        workers.push_back(std::async(std::launch::async, [&] { closing_queue([&] { work(progress); }); }));
      }
      read(data);
    });
    for (auto& worker : workers) worker.get();
    return needs_logits_ ? std::nullopt : std::optional(progress.seconds());
  }

  const Tally& tally() const { return tally_; }

  void save(const std::string& path) const {
    if (path.ends_with(".npy")) return save_npy(path, predictions_);
    std::vector<NamedValue> arrays{{"predictions", predictions_}, {"labels", labels_}};
    if (scores_.defined()) arrays.push_back({"scores", scores_});
    save_npz(path, arrays);
  }

 private:
  /// However a thread ends, the others must not wait for it.
  void closing_queue(const std::function<void()>& job) {
    try {
      job();
    } catch (...) {
      queue_.close();
      throw;
    }
    queue_.close();
  }

  void read(const Dataset& data) {
    int64_t left = plan_.count;
    for (Batch& batch : data.batches(plan_.split, {.size = plan_.batch})) {
      if (batch.labels.size() > left) batch = first_samples(batch, left);
      left -= batch.labels.size();
      if (!queue_.push(std::move(batch)) || left == 0) return;
    }
  }

  void work(Progress& progress) {
    Session session(model_, {.threads = plan_.threads_each});
    while (const auto batch = queue_.pop()) {
      const Answers answers = answer(session, *batch);
      const std::scoped_lock lock(mutex_);
      needs_logits_ |= answers.needs_logits();
      if (needs_logits_) return;
      if (tally_.all.count > 0 && answers.classes() != tally_.model_classes) {
        throw Error(ErrorCode::invalid, fmt::format("expected {} scores for every sample, got {}", tally_.model_classes,
                                                    answers.classes()));
      }
      tally_.add(answers, batch->labels.values<int64_t>());
      if (!options_.save_to.empty()) keep(answers, *batch);
      progress.show(tally_.all.count);
    }
  }

  Answers answer(Session& session, const Batch& batch) const {
    const Samples samples = fitter_.prepare(batch);
    Answers answers(batch.labels.size(), options_.copies, plan_.logits);
    std::vector<Value> inputs(model_.inputs().size());
    Augmentation augmentation = options_.augmentation;
    for (int copy = 0; copy < options_.copies; ++copy, ++augmentation.seed) {
      const Tensor input = fitter_.finish(samples, augmentation, *batch.indices.data<int64_t>());
      inputs[data_input(model_)] = input;
      answers.add(session.run(inputs)[answer_output(model_)], input.shape()[0]);
    }
    return answers;
  }

  void keep(const Answers& answers, const Batch& batch) {
    if (!predictions_.defined()) {
      predictions_ = Tensor(DType::int64, {plan_.count});
      labels_ = Tensor(DType::int64, {plan_.count});
      if (answers.classes() > 0 && options_.save_to.ends_with(".npz")) {
        scores_ = Tensor(DType::float32, {plan_.count, answers.classes()});
      }
    }
    const int64_t first = *batch.indices.data<int64_t>();
    for (int64_t i = 0; i < batch.labels.size(); ++i) predictions_.data<int64_t>()[first + i] = answers.prediction(i);
    std::ranges::copy(batch.labels.values<int64_t>(), labels_.data<int64_t>() + first);
    if (scores_.defined()) std::ranges::copy(answers.scores(), scores_.data<float>() + first * answers.classes());
  }

  const Model& model_;
  const BatchFitter& fitter_;
  const EvalOptions& options_;
  EvalPlan plan_;
  BatchQueue queue_;
  std::mutex mutex_;  ///< For the members below.
  Tally tally_;
  bool needs_logits_ = false;
  Tensor predictions_;
  Tensor labels_;
  Tensor scores_;
};

/// Looks at one sample, and says how it is fitted to the model.
EvalPlan plan_evaluation(const Dataset& data, const BatchFitter& fitter, const EvalOptions& options, int threads) {
  EvalPlan plan{.split = options.split == "train" ? Split::train : Split::test};
  const auto first = data.batches(plan.split, {.size = 1}).next();
  if (!first) throw Error(ErrorCode::invalid, options.data + ": there are no samples");
  const int64_t elements = std::max<int64_t>(fitter.prepare(*first, /*quiet=*/false).tensor.size(), 1);
  plan.count = std::min(data.size(plan.split), options.limit.value_or(INT64_MAX));

  const auto fixed = fitter.fixed_batch();
  if (fixed == 0) throw Error(ErrorCode::invalid, "the model takes batches of no samples");
  if (fixed && options.batch && options.batch != fixed) {
    log_warning(fmt::format("ignoring --batch {}: the model takes batches of {}", *options.batch, *fixed));
  }
  const int64_t usual = std::clamp<int64_t>(kBatchElements / elements, 1, kLargestDefaultBatch);
  plan.batch = fixed.value_or(std::min(options.batch.value_or(usual), plan.count));

  const int64_t batches = (plan.count - 1) / plan.batch + 1;
  const bool shared = plan.batch > kLargeBatchElements / elements || batches < threads;
  plan.sessions = shared ? 1 : threads;
  plan.threads_each = shared ? threads : 1;
  plan.queued = std::max<int64_t>(plan.sessions, std::min<int64_t>(kQueuedElements / elements / plan.batch, 256));
  return plan;
}

void check_eval_options(const EvalOptions& options) {
  if (options.copies > 1 && !changes_images(options.augmentation)) {
    log_warning("--tta changes nothing without --flip, --crop or --cutout");
  }
  if (!options.save_to.empty()) check_array_destination(options.save_to);
}

}  // namespace

int evaluate(const CommonOptions& common, const EvalOptions& options) {
  check_eval_options(options);
  LoadOptions loading = load_options(common);
  if (!options.output.empty()) loading.outputs = {options.output};
  const Model model = Model::load(common.model, loading);
  BatchFitter fitter(model, data_input(model), options);
  const Dataset data = fitter.open(options.data);
  const auto names = options.labels.empty() ? data.class_names() : read_labels(options.labels);
  const int threads = Session(model, {.threads = common.threads}).threads();

  for (EvalPlan plan = plan_evaluation(data, fitter, options, threads);; plan.logits = true) {
    Evaluation evaluation(model, fitter, options, plan);
    if (const auto seconds = evaluation.run(data)) {
      if (!options.save_to.empty()) evaluation.save(options.save_to);
      print_report({evaluation.tally(), names, *seconds, plan.batch, threads}, common.json);
      return 0;
    }
    log_warning("the model's single score is not always from 0 to 1, so it is taken for the logit of class 1");
  }
}

}  // namespace tinfer::cli
