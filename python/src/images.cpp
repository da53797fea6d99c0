#include "images.hpp"

#include "tinfer/error.hpp"
#include "tinfer/image.hpp"
#include "values.hpp"
#include "without_gil.hpp"

namespace tinfer::python {
namespace {

nb::object load(nb::handle source) {
  if (nb::bytes content; nb::try_cast(source, content)) {
    const auto bytes = std::as_bytes(std::span(content.c_str(), content.size()));
    return to_object(without_gil([&] { return decode_image(bytes); }));
  }
  const std::string path = to_bytes(source);
  return to_object(without_gil([&] { return load_image(path); }));
}

/// One number, or a sequence of them.
template <class T>
std::vector<T> to_numbers(nb::handle object) {
  if (!nb::hasattr(object, "__len__")) return {to_number<T>(object)};
  std::vector<T> numbers;
  for (const nb::handle item : object) numbers.push_back(to_number<T>(item));
  return numbers;
}

std::optional<ImageSize> to_size(nb::handle object) {
  if (object.is_none()) return std::nullopt;
  const auto sides = to_numbers<int64_t>(object);
  if (sides.size() == 1 || sides.size() == 2) return ImageSize{sides.front(), sides.back()};
  throw Error(ErrorCode::usage, "expected a side or (height, width), got " + to_bytes(nb::repr(object)));
}

nb::object preprocess(nb::handle image, nb::handle given) {
  const Preprocessing steps = to_preprocessing(given);
  std::vector<nb::object> lenders;
  const Value pixels = to_value(image, {.name = "image"}, lenders);
  return to_object(without_gil([&] { return steps.apply(pixels.tensor()); }));
}

}  // namespace

Preprocessing to_preprocessing(nb::handle given) {
  const nb::object dtype = nb::module_::import_("numpy").attr("dtype")(given.attr("dtype")).attr("name");
  Preprocessing steps{.channels = to_number<int64_t>(given.attr("channels")),
                      .crop = to_size(given.attr("crop")),
                      .bgr = is_true(given.attr("bgr")),
                      .scale = to_number<double>(given.attr("scale")),
                      .mean = to_numbers<float>(given.attr("mean")),
                      .deviation = to_numbers<float>(given.attr("std")),
                      .channels_last = is_true(given.attr("channels_last")),
                      .dtype = parse_dtype(to_bytes(dtype)).value_or(DType::undefined)};
  if (int64_t side = 0; nb::try_cast(given.attr("resize"), side)) {
    steps.shorter_side = side;
  } else {
    steps.resize = to_size(given.attr("resize"));
  }
  return steps;
}

void define_images(nb::module_& module) { module.def("load_image", load).def("preprocess", preprocess); }

}  // namespace tinfer::python
