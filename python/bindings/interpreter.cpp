#include "interpreter.h"

#include <laplace/error.h>
#include <torch/csrc/Exceptions.h>

namespace laplace::python {
namespace {

/// Raises the Python exception that `failure` is or was caused by, if there is one.
bool raise_python_cause(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (py::error_already_set& raised) {
    raised.restore();
  } catch (python_error& raised) {  // from a hook or a custom function, through the autograd engine
    raised.restore();
  } catch (const Escape& escape) {
    return raise_python_cause(escape.raised);
  } catch (const std::nested_exception& outer) {
    return outer.nested_ptr() && raise_python_cause(outer.nested_ptr());
  } catch (const std::exception&) {
    return false;
  }
  return true;
}

const char* code_name(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
      return "invalid_argument";
    case ErrorCode::invalid_data:
      return "invalid_data";
    case ErrorCode::invalid_file:
      return "invalid_file";
    case ErrorCode::unsupported_network:
      return "unsupported_network";
    case ErrorCode::not_fitted:
      return "not_fitted";
    case ErrorCode::weights_changed:
      return "weights_changed";
    case ErrorCode::too_large:
      return "too_large";
    case ErrorCode::unavailable_device:
      return "unavailable_device";
    case ErrorCode::numerical:
      return "numerical";
    case ErrorCode::io:
      return "io";
    case ErrorCode::cancelled:
      return "cancelled";
    case ErrorCode::internal:
      break;
  }
  return "internal";
}

}  // namespace

Held hold(py::object object) {
  return {new py::object(std::move(object)), [](py::object* held) {
            const py::gil_scoped_acquire gil;
            delete held;
          }};
}

void translate_exceptions() {
  py::register_local_exception_translator([](std::exception_ptr failure) {  // NOLINT(*-value-param): pybind11's type
    if (raise_python_cause(failure)) {
      return;
    }
    try {
      std::rethrow_exception(failure);
    } catch (const Error& error) {
      const auto raised = py::module_::import("laplace_cpp._messages")
                              .attr("error_for")(code_name(error.code()), py::bytes(error.what()));
      py::set_error(py::type::of(raised), raised);
    }
  });
}

}  // namespace laplace::python
