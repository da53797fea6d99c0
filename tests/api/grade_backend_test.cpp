#include <doctest/doctest.h>

#include <functional>
#include <stdexcept>

#include "support/reference_backend.hpp"

namespace tinfer {
namespace {

/// Right, until one of its faults is turned on.
struct Faulty : ReferenceBackend {
  void gemm(const GemmTask& task, ThreadPool& pool) const override {
    ReferenceBackend::gemm(task, pool);
    after_gemm(task);
  }
  void convolution(const ConvolutionTask& task, ThreadPool& pool) const override {
    ConvolutionTask changed = task;
    if (drops_bias) changed.bias = nullptr;
    ReferenceBackend::convolution(changed, pool);
  }
  void batch_norm(const BatchNormTask& task, ThreadPool& pool) const override {
    BatchNormTask changed = task;
    if (assumes_epsilon) changed.epsilon = 1e-5F;
    ReferenceBackend::batch_norm(changed, pool);
  }
  double multiply(double a, double b) const override { return skips_zeros && b == 0 ? 0 : a * b; }

  std::function<void(const GemmTask&)> after_gemm = [](const GemmTask&) {};
  bool drops_bias = false;
  bool assumes_epsilon = false;
  bool skips_zeros = false;
};

struct Idle : Backend {
  std::string_view name() const override { return "idle"; }
};

struct Boastful : Idle {
  bool accepts_gemm(const GemmTask&) const override { return true; }
};

void expect_failure(const std::shared_ptr<const Backend>& backend, std::string_view message) {
  const BackendGrade grade = grade_backend(backend, {.tasks = 20});
  REQUIRE(!grade.passed());
  REQUIRE(!grade.failures.empty());
  CHECK_MESSAGE(grade.failures[0].find(message) != std::string::npos, grade.failures[0]);
}

TEST_CASE("a right backend passes") {
  const BackendGrade grade = grade_backend(std::make_shared<Faulty>());
  for (const std::string& failure : grade.failures) FAIL_CHECK(failure);
  CHECK(grade.offered == 300);
  CHECK(grade.accepted == 300);
  CHECK(grade.passed());
}

TEST_CASE("a backend that accepts nothing does not pass") {
  const BackendGrade grade = grade_backend(std::make_shared<Idle>(), {.tasks = 2});
  CHECK(grade.accepted == 0);
  CHECK(!grade.passed());
}

TEST_CASE("each kind of fault is caught") {
  const auto backend = std::make_shared<Faulty>();
  SUBCASE("a small error in the last element") {
    backend->after_gemm = [](const GemmTask& task) { task.c[task.rows * task.columns - 1] *= 1.001F; };
    expect_failure(backend, "MatMul of");
  }
  SUBCASE("a write past the end") {
    backend->after_gemm = [](const GemmTask& task) { task.c[task.rows * task.columns] = 0; };
    expect_failure(backend, "wrote outside its output");
  }
  SUBCASE("an exception") {
    backend->after_gemm = [](const GemmTask&) { throw std::runtime_error("no device"); };
    expect_failure(backend, "backend 'reference': no device");
  }
  SUBCASE("zero times infinity") {
    backend->skips_zeros = true;
    expect_failure(backend, "nan");
  }
  SUBCASE("no bias") {
    backend->drops_bias = true;
    expect_failure(backend, "Conv of");
  }
  SUBCASE("a fixed epsilon") {
    backend->assumes_epsilon = true;
    expect_failure(backend, "BatchNormalization of");
  }
  SUBCASE("a missing method") { expect_failure(std::make_shared<Boastful>(), "does not override `gemm`"); }
}

}  // namespace
}  // namespace tinfer
