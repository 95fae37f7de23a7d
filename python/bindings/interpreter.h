#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>
#include <torch/csrc/utils/pybind.h>

#include <exception>
#include <memory>

/// The library runs with the GIL released, and takes it back only to call into Python.
namespace laplace::python {

namespace py = pybind11;

/// A Python object that C++ may copy and destroy without the GIL.
using Held = std::shared_ptr<py::object>;
Held hold(py::object object);

/// A Python exception on its way through the library. It is no std::exception, so that nothing there handles it.
struct Escape {
  std::exception_ptr raised;
};

/// Runs `call` with the GIL. A Python exception from it ends the library's work, and reaches the caller as itself.
template <typename Call>
auto in_python(const Call& call) {
  const py::gil_scoped_acquire gil;
  try {
    return call();
  } catch (const py::error_already_set&) {
    throw Escape{std::current_exception()};  // NOLINT(*-exception-baseclass)
  }
}

/// Makes the module raise its Python exceptions for laplace::Error, and the original for one that Python caused.
void translate_exceptions();

}  // namespace laplace::python
