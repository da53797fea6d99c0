#pragma once

#include <nanobind/nanobind.h>

namespace tinfer::python {

/// Adds the classes behind tinfer/_dataset.py.
void define_datasets(nanobind::module_& module);

}  // namespace tinfer::python
