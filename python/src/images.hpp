// The functions behind tinfer/_images.py.
#pragma once

#include <nanobind/nanobind.h>

namespace tinfer::python {

void define_images(nanobind::module_& module);

}  // namespace tinfer::python
