#pragma once

#include "interpreter.h"
#include "model/model.h"

namespace laplace::python {

/// The Model for a Python module, which `live`, a laplace_cpp._live.LiveModule, runs in place. Call it with the GIL.
std::shared_ptr<detail::Model> module_model(py::object live);

}  // namespace laplace::python
