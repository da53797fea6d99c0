// A backend on the system's BLAS. It is graded, and then runs the sample model.
#include <cblas.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>
#include <memory>
#include <tinfer/backend.hpp>
#include <tinfer/tinfer.hpp>

namespace {

using tinfer::ConvolutionTask;
using tinfer::GemmTask;

int to_int(int64_t size) {
  if (size <= std::numeric_limits<int>::max()) return static_cast<int>(size);
  throw tinfer::Error(tinfer::ErrorCode::limit, "a size does not fit the integers of BLAS");
}

/// Writes what each tap of a kernel sees of one plane as a row of a matrix, and returns the end of those rows.
float* unfold(const float* plane, const ConvolutionTask::Axis& height, const ConvolutionTask::Axis& width, float* to) {
  for (int64_t tap = 0; tap < height.kernel * width.kernel; ++tap) {
    for (int64_t row = 0; row < height.output; ++row) {
      const int64_t y = row * height.stride + tap / width.kernel * height.dilation - height.pad_before;
      for (int64_t column = 0; column < width.output; ++column) {
        const int64_t x = column * width.stride + tap % width.kernel * width.dilation - width.pad_before;
        *to++ = y >= 0 && y < height.input && x >= 0 && x < width.input ? plane[y * width.input + x] : 0;
      }
    }
  }
  return to;
}

class Blas final : public tinfer::Backend {
 public:
  std::string_view name() const override { return "BLAS"; }

  bool accepts_gemm(const GemmTask& /*offer*/) const override { return true; }

  void gemm(const GemmTask& task, tinfer::ThreadPool& /*pool*/) const override {
    const int rows = to_int(task.rows);
    const int depth = to_int(task.depth);
    const int columns = to_int(task.columns);
    cblas_sgemm(CblasRowMajor, task.transpose_a ? CblasTrans : CblasNoTrans,
                task.transpose_b ? CblasTrans : CblasNoTrans, rows, columns, depth, 1, task.a,
                task.transpose_a ? rows : depth, task.b, task.transpose_b ? depth : columns, 0, task.c, columns);
  }

  bool accepts_convolution(const ConvolutionTask& offer) const override {
    return offer.axes.size() == 2 && offer.groups == 1;
  }

  void convolution(const ConvolutionTask& task, tinfer::ThreadPool& pool) const override {
    const ConvolutionTask::Axis& height = task.axes[0];
    const ConvolutionTask::Axis& width = task.axes[1];
    const int64_t pixels = height.output * width.output;
    const int64_t depth = task.input_channels * height.kernel * width.kernel;
    auto* unfolded = pool.scratch().take<float>(int64_t{to_int(depth)} * to_int(pixels));
    const float* plane = task.x;
    for (int64_t image = 0; image < task.batch; ++image) {
      for (float* to = unfolded; to != unfolded + depth * pixels; plane += height.input * width.input) {
        to = unfold(plane, height, width, to);
      }
      float* y = task.y + image * task.output_channels * pixels;
      gemm({.rows = task.output_channels, .depth = depth, .columns = pixels, .a = task.weights, .b = unfolded, .c = y},
           pool);
      if (task.bias == nullptr) continue;
      for (int64_t i = 0; i < task.output_channels * pixels; ++i) y[i] += task.bias[i / pixels];
    }
  }
};

}  // namespace

int main() try {
  const std::string path = "models/fashion_mnist.onnx";
  const auto blas = std::make_shared<Blas>();

  const tinfer::BackendGrade grade = tinfer::grade_backend(blas);
  std::printf("accepted %d of %d tasks, and got %zu wrong\n", grade.accepted, grade.offered, grade.failures.size());
  for (const std::string& failure : grade.failures) std::puts(failure.c_str());

  const tinfer::LoadOptions options{.backends = {blas}};
  const tinfer::Inspection inspection = tinfer::inspect(path, options);
  for (const tinfer::NodeInfo& node : inspection.graph.nodes) {
    if (!node.constant) std::printf("%-20s %s\n", node.op.c_str(), node.details.c_str());
  }

  const auto run = [&](const tinfer::LoadOptions& loading) {
    tinfer::Session session(tinfer::Model::load(path, loading));
    return session.run({tinfer::load_npy("models/ankle_boot.npy")})[0].tensor().to_vector<float>();
  };
  const auto is_close = [](float a, float b) { return std::abs(a - b) <= 1e-5F; };
  const bool agrees = std::ranges::equal(run(options), run({}), is_close);
  std::puts(agrees ? "the answer is the same as without the backend" : "the answer differs");
  return grade.passed() && agrees ? 0 : 1;
} catch (const tinfer::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return static_cast<int>(error.code());
}
