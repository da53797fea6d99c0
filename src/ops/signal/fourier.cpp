// DFT and STFT. The last axis of a signal holds a real number, or the two parts of a complex one.
#include <algorithm>

#include "kernels/axis.hpp"
#include "kernels/fft.hpp"
#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

using kernels::Complex;

void expect_number_parts(Rules& r, Term signal) {
  r.at_most(1, signal.shape[-1]);
  r.at_most(signal.shape[-1], 2);
}

/// Calls `body(index, values, transform)` for `count` signals, with room for `length` values.
template <class T>
void for_each_signal(int64_t count, int64_t length, bool real, ThreadPool& pool,
                     FunctionRef<void(int64_t index, Complex<T>* values, FunctionRef<void()> transform)> body) {
  if (length > kMaxSymbolValue) fail(ErrorCode::limit, "a transform of length {} is too long", length);
  const Scratch::Frame frame(pool.scratch());
  const kernels::Fft<T> fft(length, pool.scratch());
  pool.for_ranges(count, 32 * length, [&](int64_t begin, int64_t end, Scratch& scratch) {
    Complex<T>* values = scratch.take<Complex<T>>(length);
    const auto transform = [&] {
      fft.transform(values, scratch);
      // These two frequencies of a real signal are real. Rounding noise there would give them a random phase.
      if (real) values[0].imaginary = 0;
      if (real && length % 2 == 0) values[length / 2].imaginary = 0;
    };
    for (int64_t index = begin; index < end; ++index) body(index, values, transform);
  });
}

template <class T, class Stored>
Complex<T> read_sample(const Stored* sample, int64_t parts, T weight = 1) {
  return {sample[0] * weight, parts == 2 ? sample[1] * weight : 0};
}

template <class T, class Stored>
void write_sample(Complex<T> value, Stored* sample, int64_t parts) {
  sample[0] = static_cast<Stored>(value.real);
  if (parts == 2) sample[1] = static_cast<Stored>(value.imaginary);
}

/// Inputs: the signal and, optionally, the length and the axis.
class Dft final : public WideningOp {
 public:
  explicit Dft(const Attributes& attributes)
      : inverse_(attributes.get<bool>("inverse", false)), onesided_(attributes.get<bool>("onesided", false)) {}

  std::string_view name() const override { return "DFT"; }

  void rules(Rules& r) const override {
    const auto [x, length, axis] = r.inputs<3>(1);
    const Term y = r.output();
    r.at_least(x.rank, 2);
    r.equal(y.rank, x.rank);
    r.one_of(x.dtype, kFloats);
    r.equal(y.dtype, x.dtype);
    expect_number_parts(r, x);
    for (const Term& term : {length, axis}) {
      expect_one_integer(r, term);
    }
    if (onesided_) r.equal(x.shape[-1], inverse_ ? 2 : 1);
    r.equal(y.shape[-1], gives_real() ? 1 : 2);
    r.given(x.shape, axis.ints().otherwise({-2}), length.elements().otherwise({}),
            [&](Dims shape, const Ints& axes, const Dims& lengths) {
              const int along = normalize_axis(axes[0], std::ssize(shape));
              require(along + 1 < std::ssize(shape), "the axis is {}, which holds the parts of each number", axes[0]);
              const Dim size = lengths.empty() ? default_length(shape[along]) : lengths[0];
              r.at_most(1, size);
              shape[along] = onesided_ && !inverse_ ? floor_div(size, Dim(2)) + 1 : size;
              shape.back() = Dim();
              r.equal(y.shape, shape);
            });
  }

 private:
  bool gives_real() const { return inverse_ && onesided_; }

  template <class Size>
  Size default_length(const Size& size) const {
    return gives_real() ? 2 * (size - 1) : size;
  }

  void compute(Context& c) const override {
    dispatch_float(c.input(0).dtype(), [&]<class T>() { transform<T>(c); });
  }

  // The inverse is the conjugate of the transform of the conjugate.
  template <class T>
  void transform(Context& c) const {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    const int axis = normalize_axis(c.has_input(2) ? integer_at(c.input(2), 0) : -2, x.rank());
    const auto in = kernels::AxisView::of(x.shape(), axis);
    const auto out = kernels::AxisView::of(y.shape(), axis);
    const int64_t length = c.has_input(1) ? integer_at(c.input(1), 0) : default_length(in.length);
    const int64_t given = std::min(in.length, gives_real() ? length / 2 + 1 : length);
    const int64_t in_parts = x.shape()[-1];
    const int64_t out_parts = y.shape()[-1];
    const int64_t beside = in.inner / in_parts;
    const T scale = 1 / static_cast<T>(length);
    for_each_signal<T>(
        in.outer * beside, length, in_parts == 1, c.pool(),
        [&](int64_t index, Complex<T>* values, FunctionRef<void()> run) {
          const T* from = x.data<T>() + index / beside * in.length * in.inner + index % beside * in_parts;
          for (int64_t i = 0; i < given; ++i) {
            const Complex<T> value = read_sample<T>(from + i * in.inner, in_parts);
            values[i] = inverse_ ? value.conjugate() : value;
          }
          std::fill(values + given, values + length, Complex<T>{});
          for (int64_t i = 1; gives_real() && 2 * i < length; ++i) values[length - i] = values[i].conjugate();
          run();
          T* to = y.data<T>() + index / beside * out.length * out.inner + index % beside * out_parts;
          for (int64_t i = 0; i < out.length; ++i) {
            write_sample(inverse_ ? values[i].conjugate() * scale : values[i], to + i * out.inner, out_parts);
          }
        });
  }

  bool inverse_;
  bool onesided_;
};

/// A negative real number has the phase pi, but the atan2 that PyTorch exports gives -pi unless the imaginary part is
/// above zero, and a vocoder was not trained on that. So the two real frequencies get a trace of one.
void lift_negative_bins(Complex<double>* spectrum, int64_t length) {
  constexpr double kFarBelowRounding = 0x1p-60;
  for (const int64_t bin : {int64_t{0}, length % 2 == 0 ? length / 2 : 0}) {
    if (spectrum[bin].real < 0) spectrum[bin].imaginary = -spectrum[bin].real * kFarBelowRounding;
  }
}

/// Inputs: signals of shape [batch, samples, parts], the step and, optionally, the window and the length of a frame.
class Stft final : public WideningOp {
 public:
  explicit Stft(const Attributes& attributes) : onesided_(attributes.get<bool>("onesided", true)) {}

  std::string_view name() const override { return "STFT"; }

  void rules(Rules& r) const override {
    const auto [x, step, window, length] = r.inputs<4>(2);
    const Term y = r.output();
    // PyTorch exports a real signal without its last axis.
    r.given(x.rank, [&, x = x](int rank) {
      require(rank == 2 || rank == 3, "the signal has rank {}, expected 3", rank);
      if (rank == 3) expect_number_parts(r, x);
    });
    r.one_of(x.dtype, kFloats);
    for (const Term& term : {window, y}) r.equal(term.dtype, x.dtype);
    for (const Term& term : {step, length}) {
      expect_one_integer(r, term);
    }
    r.equal(window.rank, 1);
    r.equal(y.shape, {x.shape[0], Dim(), Dim(), 2});
    r.given(step.elements(), length.elements().otherwise({}),
            [&, x = x, window = window](const Dims& steps, const Dims& lengths) {
              if (!lengths.empty()) r.equal(window.shape[0], lengths[0]);
              const Dim frame = !lengths.empty() ? lengths[0] : Dim(window ? window.shape[0] : x.shape[1]);
              r.at_most(1, steps[0]);
              r.at_most(1, frame);
              r.at_most(frame, x.shape[1]);
              r.equal(y.shape[1], floor_div(x.shape[1] - frame, steps[0]) + 1);
              r.equal(y.shape[2], onesided_ ? floor_div(frame, Dim(2)) + 1 : frame);
            });
  }

 private:
  void compute(Context& c) const override {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    const int64_t step = integer_at(c.input(1), 0);
    const int64_t length = c.has_input(3)   ? integer_at(c.input(3), 0)
                           : c.has_input(2) ? c.input(2).size()
                                            : x.shape()[1];
    const int64_t parts = x.shape().product(2, x.rank());
    const int64_t frames = y.shape()[1];
    const int64_t bins = y.shape()[2];
    dispatch_float(x.dtype(), [&]<class T>() {
      const T* window = c.optional_data<T>(2);
      // In float32 the faint frequencies of a steady frame cancel to exactly 0, and a vocoder's phase is then 0 / 0.
      for_each_signal<double>(y.shape()[0] * frames, length, parts == 1, c.pool(),
                              [&](int64_t index, Complex<double>* values, FunctionRef<void()> run) {
                                const T* from =
                                    x.data<T>() + (index / frames * x.shape()[1] + index % frames * step) * parts;
                                for (int64_t i = 0; i < length; ++i)
                                  values[i] = read_sample<double>(from + i * parts, parts, window ? window[i] : 1);
                                run();
                                if (parts == 1) lift_negative_bins(values, length);
                                T* to = y.data<T>() + index * bins * 2;
                                for (int64_t i = 0; i < bins; ++i) write_sample(values[i], to + 2 * i, 2);
                              });
    });
  }

  bool onesided_;
};

}  // namespace

void register_fourier(Registry& registry) {
  registry.add<Dft>("DFT");
  registry.add<Stft>("STFT");
}

}  // namespace tinfer
