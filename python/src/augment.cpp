#include "augment.hpp"

#include "tinfer/augment.hpp"
#include "tinfer/error.hpp"
#include "without_gil.hpp"

namespace tinfer::python {
namespace {

/// In Python, a draw is a row of its fields.
constexpr int64_t kDrawFields = 5;

Tensor to_tensor_named(nb::handle array, const char* name, std::vector<nb::object>& lenders) {
  return to_value(array, {.name = name}, lenders).tensor();
}

nb::object draw_rows(nb::handle shape, bool flip, int64_t crop, int64_t cutout, uint64_t seed, uint64_t first_index) {
  std::vector<nb::object> lenders;
  const Shape sizes = to_tensor_named(shape, "shape", lenders).to_vector<int64_t>();
  std::vector<int64_t> rows;
  for (const AugmentationDraw& draw : draw_augmentations(sizes, {flip, crop, cutout, seed}, first_index)) {
    rows.insert(rows.end(), {draw.flip, draw.crop_top, draw.crop_left, draw.cutout_top, draw.cutout_left});
  }
  return to_object(Tensor::of<int64_t>({sizes[0], kDrawFields}, rows));
}

std::vector<AugmentationDraw> to_draws(const Tensor& rows) {
  if (rows.rank() != 2 || rows.shape()[1] != kDrawFields) {
    throw Error(ErrorCode::invalid, "expected draws of shape [N,5], got " + to_string(rows));
  }
  std::vector<AugmentationDraw> draws;
  for (auto row = rows.values<int64_t>(); !row.empty(); row = row.subspan(kDrawFields)) {
    draws.push_back({row[0] != 0, row[1], row[2], row[3], row[4]});
  }
  return draws;
}

nb::object augment_array(nb::handle batch, bool flip, int64_t crop, int64_t cutout, nb::handle rows) {
  std::vector<nb::object> lenders;
  Tensor tensor = to_tensor_named(batch, "batch", lenders);
  const auto draws = to_draws(to_tensor_named(rows, "draws", lenders));
  {
    const WithoutGil released;
    tensor = augment(tensor, {.flip = flip, .crop = crop, .cutout = cutout}, draws);
  }
  return to_object(tensor);
}

}  // namespace

void define_augmentations(nb::module_& module) {
  module.def("draw_augmentations", draw_rows).def("augment", augment_array);
}

}  // namespace tinfer::python
