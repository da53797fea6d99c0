// The library's descriptions of a model, as the data classes of tinfer/_descriptions.py.
#pragma once

#include "tinfer/declarations.hpp"
#include "tinfer/inspect.hpp"
#include "values.hpp"

namespace tinfer::python {

nb::object describe(const Error& error);
nb::object describe(const std::vector<ValueInfo>& values);
nb::object describe(const Inspection& inspection);
nb::object describe(const ModelDeclarations& model);

}  // namespace tinfer::python
