#include "ops/image/resize.hpp"

#include <cmath>

#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

int64_t whole_size(double size) {
  if (!(size <= kMaxSymbolValue)) fail(ErrorCode::limit, "a size of {} is too large", size);
  return static_cast<int64_t>(size);
}

/// `floor(size * scale)`. For a symbolic size it is known only if float32 does not round that product.
Dim scaled_size(const Dim& size, float scale) {
  constexpr int64_t kDenominator = 256;
  require(scale > 0, "a scale is {}, expected a positive number", scale);
  if (const float numerator = scale * kDenominator; numerator == std::floor(numerator) && scale <= 65536) {
    return floor_div(size * static_cast<int64_t>(numerator), Dim(kDenominator));
  }
  return size.is_constant() ? Dim(whole_size(static_cast<float>(*size.constant()) * scale)) : Dim();
}

bool is_given(const Context& c, int input) { return c.has_input(input) && c.input(input).size() > 0; }

}  // namespace

Resize::Resize(const Attributes& attributes)
    : axes(attributes.get<Ints>("axes", {})),
      resampling_(Resampling::read(attributes)),
      aspect_ratio_(
          attributes.choice<AspectRatio>("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})) {}

std::string Resize::details() const {
  constexpr std::string_view kModes[] = {"nearest", "linear", "cubic"};
  return format("{}{}", kModes[static_cast<int>(resampling_.mode)], resampling_.antialias ? ", antialias" : "");
}

void Resize::rules(Rules& r) const {
  const auto [x, region, scales, sizes] = r.inputs<4>(1);
  const Term y = r.output();
  r.equal(y.dtype, x.dtype);
  r.equal(y.rank, x.rank);
  if (resampling_.mode != Resampling::Mode::nearest) r.one_of(x.dtype, kNumbers);
  r.one_of(region.dtype, kFloats);
  r.equal(scales.dtype, DType::float32);
  r.equal(sizes.dtype, DType::int64);
  require(scales || sizes, "needs either scales or sizes");
  r.given(x.shape, sizes.elements().otherwise({}), [&, x = x, scales = scales](const Dims& shape, const Dims& wanted) {
    const int rank = static_cast<int>(shape.size());
    const AxisSet listed = to_axis_set(axes, rank);
    for (int axis = 0; axis < rank; ++axis) {
      if (listed.any() && !listed[axis]) r.equal(y.shape[axis], x.shape[axis]);
    }
    if (wanted.empty()) {
      require(static_cast<bool>(scales), "needs either scales or sizes");
      r.given(scales.tensor(), [&](const Tensor& factors) { relate_by_scales(r, shape, factors); });
    } else {
      r.given(scales.shape, [&](const Dims& unused) {
        require(product(unused).constant().value_or(0) == 0, "has both scales and sizes, expected only one");
      });
      relate_by_sizes(r, shape, wanted);
    }
  });
}

void Resize::relate_by_scales(Rules& r, const Dims& shape, const Tensor& scales) const {
  const int rank = static_cast<int>(shape.size());
  require(scales.size() == axis_count(rank), "expected {} scales, got {}", axis_count(rank), scales.size());
  for (int64_t index = 0; index < scales.size(); ++index) {
    const int axis = axis_at(index, rank);
    const float scale = scales.data<float>()[index];
    const Dim size = scaled_size(shape[axis], scale);
    if (!size.known()) r.defer();
    r.equal(r.output().shape[axis], scale == 1 ? Rules::Size(r.input(kX).shape[axis]) : Rules::Size(size));
  }
}

void Resize::relate_by_sizes(Rules& r, const Dims& shape, const Dims& sizes) const {
  const int rank = static_cast<int>(shape.size());
  require(std::ssize(sizes) == axis_count(rank), "expected {} sizes, got {}", axis_count(rank), sizes.size());
  for (const Dim& size : sizes) r.at_most(0, size);
  Dims result = sizes;
  if (aspect_ratio_ != AspectRatio::stretch) {
    const auto from = constants_of(shape);
    const auto to = constants_of(sizes);
    if (!from || !to) return r.defer();
    const double scale = common_scale(*from, *to);
    for (int64_t i = 0; i < std::ssize(sizes); ++i) result[i] = whole_size(scale * (*from)[axis_at(i, rank)] + 0.5);
  }
  for (int64_t i = 0; i < std::ssize(sizes); ++i) r.equal(r.output().shape[axis_at(i, rank)], result[i]);
}

double Resize::common_scale(const Shape& shape, std::span<const int64_t> sizes) const {
  double common = 0;
  for (int64_t index = 0; index < std::ssize(sizes); ++index) {
    const double scale = static_cast<double>(sizes[index]) / std::max<int64_t>(shape[axis_at(index, shape.rank())], 1);
    if (index == 0 || (scale < common) == (aspect_ratio_ == AspectRatio::not_larger)) common = scale;
  }
  return common;
}

ResampledAxis Resize::resampled_axis(const Context& c, int64_t index, const Shape& output) const {
  const Shape& input = c.input(kX).shape();
  const int axis = axis_at(index, input.rank());
  ResampledAxis result{.axis = axis, .input = input[axis], .output = output[axis]};
  if (!is_given(c, kSizes)) {
    result.extent = static_cast<double>(result.input) * c.input(kScales).data<float>()[index];
  } else if (aspect_ratio_ != AspectRatio::stretch) {
    result.extent = static_cast<double>(result.input) * common_scale(input, c.input(kSizes).values<int64_t>());
  } else {
    result.extent = static_cast<double>(result.output);
  }
  if (resampling_.mapping == Resampling::Mapping::crop && is_given(c, kRegion)) {
    const std::vector<double> region = c.input(kRegion).to_vector<double>();
    const int64_t count = axis_count(input.rank());
    require(std::ssize(region) == 2 * count, "expected a region of {} numbers, got {}", 2 * count, region.size());
    result.start = region[index];
    result.end = region[count + index];
  }
  return result;
}

void Resize::eval(Context& c) const {
  const Tensor& x = c.input(kX);
  Tensor& y = c.output();
  require(x.size() > 0, "cannot resize the empty shape {} to {}", x.shape(), y.shape());
  std::array<ResampledAxis, kMaxRank> changed;
  size_t count = 0;
  for (int64_t index = 0; index < axis_count(x.rank()); ++index) {
    const ResampledAxis axis = resampled_axis(c, index, y.shape());
    if (!axis.is_identity()) changed[count++] = axis;
  }
  resampling_.apply(x, std::span(changed).first(count), y, c.pool());
}

void register_resize(Registry& registry) { registry.add<Resize>("Resize"); }

}  // namespace tinfer
