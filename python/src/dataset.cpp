#include "dataset.hpp"

#include "images.hpp"
#include "tinfer/dataset.hpp"
#include "values.hpp"
#include "without_gil.hpp"

namespace tinfer::python {
namespace {

using namespace nb::literals;

template <class T>
std::optional<T> to_optional_integer(nb::handle object) {
  return object.is_none() ? std::nullopt : std::optional(to_integer<T>(object));
}

Split to_split(nb::handle object) {
  for (const Split split : {Split::train, Split::test}) {
    if (object.equal(to_str(to_string(split)))) return split;
  }
  throw Error(ErrorCode::usage, "expected the split 'train' or 'test', got " + to_bytes(nb::repr(object)));
}

Dataset open_dataset(nb::handle path, nb::handle class_count, nb::handle preprocessing) {
  DatasetOptions options{.class_count = to_optional_integer<int64_t>(class_count)};
  if (!preprocessing.is_none())
    options.preprocessing = std::make_shared<Preprocessing>(to_preprocessing(preprocessing));
  const std::string name = to_bytes(path);
  return without_gil([&] { return Dataset::open(name, options); });
}

/// `arrays` are the train images and labels, then the test ones.
Dataset dataset_of_arrays(const nb::list& arrays, nb::handle class_count) {
  // The last tensor to hold these is freed with a Python object, and so with the GIL.
  const auto lenders = std::make_shared<std::vector<nb::object>>();
  const auto borrow = [&](size_t index) {
    if (arrays[index].is_none()) return Tensor();
    const Tensor tensor = to_value(arrays[index], {.name = index % 2 == 0 ? "images" : "labels"}, *lenders).tensor();
    return tensor.dtype() == DType::string ? tensor
                                           : Tensor::view(tensor.dtype(), tensor.shape(), tensor.raw(), lenders);
  };
  return Dataset::of({.images = borrow(0), .labels = borrow(1)}, {.images = borrow(2), .labels = borrow(3)},
                     {.class_count = to_optional_integer<int64_t>(class_count)});
}

int64_t split_size(const Dataset& data, nb::handle name) {
  const Split split = to_split(name);
  return without_gil([&] { return data.size(split); });
}

nb::list class_names(const Dataset& data) {
  nb::list names;
  for (const std::string& name : data.class_names()) names.append(to_str(name));
  return names;
}

Batches start_batches(const Dataset& data, nb::handle name, nb::handle size, nb::handle seed) {
  const Split split = to_split(name);
  const BatchOptions options{.size = to_integer<int64_t>(size), .seed = to_optional_integer<uint64_t>(seed)};
  return without_gil([&] { return data.batches(split, options); });
}

nb::object next_batch(Batches& batches) {
  const std::optional<Batch> batch = without_gil([&] { return batches.next(); });
  if (!batch) return nb::none();
  return nb::make_tuple(to_object(batch->images), to_object(batch->labels), to_object(batch->indices),
                        to_str(to_string(batch->layout)));
}

}  // namespace

void define_datasets(nb::module_& module) {
  nb::class_<Batches>(module, "Batches").def("size", &Batches::size).def("next", next_batch);
  nb::class_<Dataset>(module, "Dataset")
      .def_static("open", open_dataset, "path"_a, "class_count"_a.none(), "preprocessing"_a.none())
      .def_static("of", dataset_of_arrays, "arrays"_a, "class_count"_a.none())
      .def("has", [](const Dataset& data, nb::handle split) { return data.has(to_split(split)); })
      .def("size", split_size)
      .def("class_count", [](const Dataset& data) { return without_gil([&] { return data.class_count(); }); })
      .def("class_names", class_names)
      .def("format", [](const Dataset& data) { return to_str(data.format()); })
      .def("batches", start_batches, "split"_a, "size"_a, "seed"_a.none());
}

}  // namespace tinfer::python
