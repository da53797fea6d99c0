// The functions behind tinfer/_images.py.
#pragma once

#include <nanobind/nanobind.h>

#include "tinfer/image.hpp"

namespace tinfer::python {

/// From the class of the same name in tinfer/_images.py.
Preprocessing to_preprocessing(nanobind::handle given);

void define_images(nanobind::module_& module);

}  // namespace tinfer::python
