#include "ops/offload.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/foreign.hpp"
#include "ops/linear/matmul.hpp"
#include "ops/linear/matrix_stack.hpp"
#include "ops/norm/batch_norm.hpp"
#include "ops/spatial/conv.hpp"

namespace tinfer {
namespace {

using ConvolutionAxes = std::array<ConvolutionTask::Axis, kMaxRank>;

/// The shape of an offer: kAnySize stands for each size that is not an integer.
Shape offered_shape(const Fact& fact) {
  Shape shape;
  for (const Dim& dim : *fact.shape) shape.push_back(dim.constant().value_or(kAnySize));
  return shape;
}

int64_t offered_product(const Shape& shape, int first, int last) {
  int64_t result = 1;
  for (const int64_t size : shape.slice(first, last)) {
    if (size == kAnySize || __builtin_mul_overflow(result, size, &result)) return kAnySize;
  }
  return result;
}

/// Whether the matrices of `a` share their right operand, and so make one tall matrix.
bool is_one_product(const MatMul& op, const Shape& b) { return b.rank() <= 2 && !op.settings().transpose_a; }

GemmTask gemm_task(const MatMul& op, const Shape& a, const Shape& b) {
  const MatrixAxes a_axes(a.rank(), !op.settings().transpose_a);
  const MatrixAxes b_axes(b.rank(), op.settings().transpose_b);
  const int64_t rows_of_each = a_axes.free < 0 ? 1 : a[a_axes.free];
  return {.rows = is_one_product(op, b) ? offered_product(a, 0, a.rank() - 1) : rows_of_each,
          .depth = std::max(a[a_axes.depth], b[b_axes.depth]),
          .columns = b_axes.free < 0 ? 1 : b[b_axes.free],
          .transpose_a = op.settings().transpose_a,
          .transpose_b = op.settings().transpose_b};
}

ConvolutionTask convolution_task(const Conv& op, const Shape& x, const Shape& w, const Shape& y,
                                 ConvolutionAxes& axes) {
  const Geometry& geometry = op.geometry;
  for (int axis = 0; axis < x.rank() - 2; ++axis) {
    axes[axis] = {.input = x[axis + 2],
                  .output = y[axis + 2],
                  .kernel = w[axis + 2],
                  .stride = geometry.stride(axis),
                  .dilation = geometry.dilation(axis),
                  .pad_before = geometry.pads_to_same() ? kAnySize : geometry.pad_before(axis)};
  }
  return {.batch = x[0],
          .input_channels = x[1],
          .output_channels = w[0],
          .groups = op.groups,
          .axes = std::span(axes).first(x.rank() - 2)};
}

BatchNormTask batch_norm_task(const BatchNorm& op, const Shape& x) {
  const int axis = channel_axis(op.settings().format, x.rank());
  return {.outer = offered_product(x, 0, axis),
          .channels = x[axis],
          .inner = offered_product(x, axis + 1, x.rank()),
          .epsilon = op.settings().epsilon};
}

bool offer(const Backend& backend, const MatMul& op, const Facts& inputs, const Fact& /*output*/) {
  return backend.accepts_gemm(gemm_task(op, offered_shape(inputs[0]), offered_shape(inputs[1])));
}

bool offer(const Backend& backend, const Conv& op, const Facts& inputs, const Fact& output) {
  if (op.geometry.format != DataFormat::nchw) return false;
  ConvolutionAxes axes;
  return backend.accepts_convolution(
      convolution_task(op, offered_shape(inputs[0]), offered_shape(inputs[1]), offered_shape(output), axes));
}

bool offer(const Backend& backend, const BatchNorm& op, const Facts& inputs, const Fact& /*output*/) {
  if (op.settings().training || inputs[0].rank() < 2 || inputs[1].rank() != 1) return false;
  return backend.accepts_batch_norm(batch_norm_task(op, offered_shape(inputs[0])));
}

void run(const Backend& backend, const MatMul& op, Context& c) {
  const Tensor& a = c.input(0);
  const Tensor& b = c.input(1);
  const MatrixStack left(a, !op.settings().transpose_a);
  const MatrixStack right(b, op.settings().transpose_b);
  const Shape batch = c.output().shape().slice(0, std::max(left.batch.rank(), right.batch.rank()));
  const int64_t count = is_one_product(op, b.shape()) ? 1 : batch.product();
  GemmTask task = gemm_task(op, a.shape(), b.shape());
  for (int64_t index = 0; index < count; ++index) {
    const Scratch::Frame frame(c.pool().scratch());
    task.a = a.data<float>() + left.offset(index, batch);
    task.b = b.data<float>() + right.offset(index, batch);
    task.c = c.output().data<float>() + index * task.rows * task.columns;
    backend.gemm(task, c.pool());
  }
}

void run(const Backend& backend, const Conv& op, Context& c) {
  const Tensor& x = c.input(0);
  const Tensor& w = c.input(1);
  Tensor& y = c.output();
  ConvolutionAxes axes;
  ConvolutionTask task = convolution_task(op, x.shape(), w.shape(), y.shape(), axes);
  const kernels::Window window = op.geometry.window(x.shape(), w.shape().slice(2, w.rank()), y.shape());
  for (int axis = 0; axis < window.rank; ++axis) axes[axis].pad_before = window.axes[axis].pad_before;
  task.x = x.data<float>();
  task.weights = w.data<float>();
  task.bias = c.optional_data(2);
  task.y = y.data<float>();
  backend.convolution(task, c.pool());
}

void run(const Backend& backend, const BatchNorm& op, Context& c) {
  BatchNormTask task = batch_norm_task(op, c.input(0).shape());
  task.x = c.input(0).data<float>();
  task.scale = c.input(1).data<float>();
  task.bias = c.input(2).data<float>();
  task.mean = c.input(3).data<float>();
  task.variance = c.input(4).data<float>();
  task.y = c.output().data<float>();
  backend.batch_norm(task, c.pool());
}

template <class Plain>
class Offloaded final : public Op {
 public:
  Offloaded(std::shared_ptr<const Plain> plain, std::shared_ptr<const Backend> backend)
      : plain_(std::move(plain)), backend_(std::move(backend)), name_(format("Backend{}", plain_->name())) {}

  std::string_view name() const override { return name_; }
  std::string details() const override {
    const std::string details = plain_->details();
    return format("on {}{}{}", backend_->name(), details.empty() ? "" : ", ", details);
  }
  void rules(Rules& r) const override { plain_->rules(r); }
  Dim flops(const Facts& inputs, const Facts& outputs) const override { return plain_->flops(inputs, outputs); }

  void eval(Context& c) const override try {
    // Backends are spared sums of nothing.
    if (c.input(0).size() == 0 || c.input(1).size() == 0) return plain_->eval(c);
    const Scratch::Frame frame(c.pool().scratch());
    call_foreign([&] { run(*backend_, *plain_, c); });
  } catch (const Error& error) {
    throw error.within(format("backend '{}'", backend_->name()));
  }

 private:
  std::shared_ptr<const Plain> plain_;
  std::shared_ptr<const Backend> backend_;
  std::string name_;
};

/// Whether a value is absent, or a float32 tensor whose rank is known.
bool suits_a_task(const Fact& fact) {
  return fact == Fact() || (fact.is_tensor() && fact.dtype == DType::float32 && fact.shape);
}

template <class Plain>
OpPtr offload_as(const OpPtr& op, const Facts& inputs, const Fact& output,
                 const std::shared_ptr<const Backend>& backend) {
  const auto plain = std::dynamic_pointer_cast<const Plain>(op);
  if (!plain || inputs.size() < 2 || !inputs[0].shape || !inputs[1].shape || !output.shape) return nullptr;
  if (!std::ranges::all_of(inputs, suits_a_task)) return nullptr;
  const bool accepted = call_foreign([&] { return offer(*backend, *plain, inputs, output); });
  return accepted ? make_op<Offloaded<Plain>>(plain, backend) : nullptr;
}

[[noreturn]] void fail_unimplemented(std::string_view method) {
  fail(ErrorCode::usage, "it accepted a task, but does not override `{}`", method);
}

}  // namespace

void Backend::gemm(const GemmTask&, ThreadPool&) const { fail_unimplemented("gemm"); }
void Backend::convolution(const ConvolutionTask&, ThreadPool&) const { fail_unimplemented("convolution"); }
void Backend::batch_norm(const BatchNormTask&, ThreadPool&) const { fail_unimplemented("batch_norm"); }

OpPtr offload(const OpPtr& op, const Facts& inputs, const Fact& output, const std::shared_ptr<const Backend>& backend) {
  for (const auto attempt : {offload_as<MatMul>, offload_as<Conv>, offload_as<BatchNorm>}) {
    if (OpPtr offloaded = attempt(op, inputs, output, backend)) return offloaded;
  }
  return nullptr;
}

}  // namespace tinfer
