#include "tinfer/layers.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "support/error_of.hpp"
#include "tinfer/session.hpp"

namespace tinfer {
namespace {

using doctest::Contains;
using Doubles = std::vector<double>;

Tensor uniform_tensor(const Shape& shape, float least, float most) {
  static std::mt19937 engine(1);
  Tensor tensor(DType::float32, shape);
  for (float& value : tensor.values<float>()) value = std::uniform_real_distribution(least, most)(engine);
  return tensor;
}

/// An input of the rank of `shape`, with a symbol for each size.
Wire symbolic_input(GraphBuilder& graph, const Shape& shape) {
  std::vector<GraphBuilder::Size> sizes;
  for (int axis = 0; axis < shape.rank(); ++axis) sizes.emplace_back("d" + std::to_string(axis));
  return graph.input("x", DType::float32, sizes);
}

int64_t index_along(const Shape& shape, int axis, int64_t element) {
  for (int later = shape.rank() - 1; later > axis; --later) element /= shape[later];
  return element % shape[axis];
}

double mean_of(const Doubles& values) { return std::accumulate(values.begin(), values.end(), 0.0) / values.size(); }

void check_close(const Value& actual, const Doubles& expected) {
  const Doubles values = actual.tensor().to_vector<double>();
  REQUIRE(values.size() == expected.size());
  for (size_t i = 0; i < values.size(); ++i) CHECK(values[i] == doctest::Approx(expected[i]).epsilon(1e-5));
}

struct NormParameters {
  Doubles weight, bias, mean, variance;
};

/// The five results, in the order of BatchNormResult.
std::vector<Doubles> expected_norm(const Tensor& x, int axis, NormParameters p, const BatchNormOptions& options) {
  Doubles y = x.to_vector<double>();
  std::vector<Doubles> channels(x.shape()[axis]);
  for (int64_t i = 0; i < x.size(); ++i) channels[index_along(x.shape(), axis, i)].push_back(y[i]);
  Doubles mean = p.mean;
  Doubles variance = p.variance;
  for (size_t c = 0; c < channels.size() && options.training; ++c) {
    const double count = channels[c].size();
    mean[c] = mean_of(channels[c]);
    for (double& value : channels[c]) value = std::pow(value - mean[c], 2);
    variance[c] = mean_of(channels[c]);
    p.mean[c] = std::lerp(p.mean[c], mean[c], options.momentum);
    p.variance[c] = std::lerp(p.variance[c], variance[c] * count / (count - 1), options.momentum);
  }
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t c = index_along(x.shape(), axis, i);
    y[i] = (y[i] - mean[c]) / std::sqrt(variance[c] + options.epsilon) * p.weight[c] + p.bias[c];
  }
  return {y, mean, variance, p.mean, p.variance};
}

void check_norm(const Shape& shape, BatchNormOptions options, bool with_parameters) {
  const int axis = options.layout == Layout::nchw ? 1 : shape.rank() - 1;
  const int64_t channels = shape[axis];
  GraphBuilder graph;
  const auto parameter = [&](Wire& wire, double fallback) {
    if (!with_parameters) return Doubles(channels, fallback);
    const Tensor values = uniform_tensor({channels}, 0.5F, 2);
    wire = graph.constant(values);
    return values.to_vector<double>();
  };
  const NormParameters parameters{parameter(options.weight, 1), parameter(options.bias, 0),
                                  parameter(options.running_mean, 0), parameter(options.running_variance, 1)};
  const auto layer = shape.rank() == 5 ? batch_norm_3d : shape.rank() == 4 ? batch_norm_2d : batch_norm_1d;
  const BatchNormResult result = layer(graph, symbolic_input(graph, shape), options);
  const Model model = options.training ? graph.build({{"y", result.output},
                                                      {"mean", result.batch_mean},
                                                      {"variance", result.batch_variance},
                                                      {"running_mean", result.running_mean},
                                                      {"running_variance", result.running_variance}})
                                       : graph.build({{"y", result.output}});
  const Tensor x = uniform_tensor(shape, -3, 5);
  const std::vector<Value> outputs = Session(model, {.threads = 1}).run({x});
  const std::vector<Doubles> expected = expected_norm(x, axis, parameters, options);
  CHECK(outputs[0].tensor().shape() == shape);
  for (size_t index = 0; index < outputs.size(); ++index) check_close(outputs[index], expected[index]);
}

TEST_CASE("batch norm follows its definition") {
  for (const Shape& shape : {Shape{4, 3}, Shape{2, 3, 5}, Shape{1, 3, 4, 17}, Shape{2, 3, 2, 4, 5}}) {
    for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
      for (const bool training : {false, true}) {
        CAPTURE(shape.rank());
        CAPTURE(training);
        check_norm(shape, {.training = training, .layout = layout}, false);
        check_norm(shape, {.epsilon = 0.01F, .momentum = 0.3F, .training = training, .layout = layout}, true);
      }
    }
  }
}

TEST_CASE("a layer shows the shape that has the wrong rank") {
  GraphBuilder graph;
  const Wire image = graph.input("image", DType::float32, {"N", 3, 8, 8});
  const Wire rows = graph.input("rows", DType::float32, {"N", 3});
  CHECK(error_of([&] { batch_norm_1d(graph, image); }) == Contains("rank 2 or 3, got float32[N,3,8,8]"));
  CHECK(error_of([&] { batch_norm_2d(graph, rows); }) == Contains("rank 4, got float32[N,3]"));
  CHECK(error_of([&] { batch_norm_3d(graph, image); }) == Contains("rank 5, got float32[N,3,8,8]"));
  CHECK(error_of([&] { global_min_pool(graph, rows); }) == Contains("rank 3 or 4, got float32[N,3]"));
}

TEST_CASE("training rejects a batch that has no variance, when built or when run") {
  for (const bool optimize : {false, true}) {
    GraphBuilder graph({.optimize = optimize});
    const Wire empty = graph.input("empty", DType::float32, {0, 3});
    CHECK(error_of([&] { batch_norm_1d(graph, empty, {.training = true}); }) == Contains("at least 2 values"));
    const Wire x = graph.input("x", DType::float32, {"N", 3, "L"});
    Session training(graph.build({{"y", batch_norm_1d(graph, x, {.training = true}).output}}));
    Session evaluation(graph.build({{"y", batch_norm_1d(graph, x).output}}));
    for (const Shape& shape : {Shape{0, 3, 4}, Shape{4, 3, 0}, Shape{1, 3, 1}}) {
      const std::vector<Value> inputs{Tensor(DType::float32, {0, 3}), Tensor::zeros(DType::float32, shape)};
      CHECK(error_of([&] { training.run(inputs); }) == Contains("BatchNormalization"));
      CHECK(evaluation.run(inputs)[0].tensor().shape() == shape);
    }
  }
}

TEST_CASE("global pools drop the spatial axes") {
  for (const Shape& shape : {Shape{3, 4, 5}, Shape{2, 3, 4, 5}, Shape{1, 1, 1, 1}}) {
    for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
      GraphBuilder graph;
      const Wire input = symbolic_input(graph, shape);
      const Model model = graph.build({{"average", global_average_pool(graph, input, layout)},
                                       {"max", global_max_pool(graph, input, layout)},
                                       {"min", global_min_pool(graph, input, layout)}});
      const Tensor x = uniform_tensor(shape, -3, 5);
      const std::vector<Value> outputs = Session(model, {.threads = 1}).run({x});

      const bool batched = shape.rank() == 4;
      const int axis = shape.rank() - (layout == Layout::nchw ? 3 : 1);
      const Shape pooled = batched ? Shape{shape[0], shape[axis]} : Shape{shape[axis]};
      std::vector<Doubles> planes(pooled.product());
      for (int64_t i = 0; i < x.size(); ++i) {
        const int64_t sample = batched ? index_along(shape, 0, i) : 0;
        planes[sample * shape[axis] + index_along(shape, axis, i)].push_back(x.data<float>()[i]);
      }
      std::vector<Doubles> expected(3);
      for (const Doubles& plane : planes) {
        expected[0].push_back(mean_of(plane));
        expected[1].push_back(std::ranges::max(plane));
        expected[2].push_back(std::ranges::min(plane));
      }
      for (size_t index = 0; index < outputs.size(); ++index) {
        CHECK(outputs[index].tensor().shape() == pooled);
        check_close(outputs[index], expected[index]);
      }
    }
  }
}

}  // namespace
}  // namespace tinfer
