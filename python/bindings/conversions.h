#pragma once

#include <laplace/laplace.h>

#include "interpreter.h"

/// Turns the package's plain Python values into the library's types. Call these with the GIL.
namespace laplace::python {

/// `rows` is a laplace_cpp._batches.Rows: tensors with their names, and targets or None.
Batch batch_of(py::handle rows);
/// `batches` is a laplace_cpp._batches.Batches, which is iterated once for each pass.
Data data_of(py::object batches);

/// `run` is a laplace_cpp._messages.Run: the resources of one call, and who hears of its messages and its progress.
Execution execution_of(py::object run);

/// `choice` is a tuple of a Weights factory's name, its patterns, and its indices or count.
Weights weights_of(py::handle choice);
/// `settings` is a laplace_cpp._settings.FitSettings.
Options options_of(py::handle settings);

}  // namespace laplace::python
