#pragma once

#include "values.hpp"

namespace tinfer::python {

/// Adds the functions that tinfer/_augment.py calls.
void define_augmentations(nb::module_& module);

}  // namespace tinfer::python
