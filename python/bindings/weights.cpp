// The posterior over the weights themselves.
#include "engine.h"
#include "extended/fitting.h"
#include "extended/matrices.h"

namespace laplace::python {
namespace {

/// Makes a method of Engine from a function of its state, or from a const method of Laplace.
template <typename Result, typename... Arguments>
auto on_state(Result (*function)(const detail::State&, Arguments...)) {
  return [function](const Engine& engine, py::object run, Arguments... arguments) {
    return engine.read(std::move(run), [&](const detail::State& state) { return function(state, arguments...); });
  };
}

template <typename Result, typename... Arguments>
auto on_state(Result (Laplace::*method)(Arguments...) const) {
  return [method](const Engine& engine, py::object run, Arguments... arguments) {
    return engine.read(std::move(run), [&](const detail::State& state) {
      return (detail::Access::object_of(state).*method)(arguments...);
    });
  };
}

}  // namespace

void bind_weights(py::class_<Engine>& engine) {
  engine.def("weights", on_state(&Laplace::weights))
      .def("sample_weights", on_state(&Laplace::sample_weights))
      .def("log_density", on_state(&Laplace::log_density))
      .def("chosen_indices", on_state(detail::chosen_indices))
      .def("precision_times", on_state(detail::precision_times))
      .def("precision_matrix", on_state(detail::precision_matrix))
      .def("precision_diagonal", on_state(detail::precision_diagonal));
  engine.def("kept_eigenpairs", [](const Engine& self, py::object run) {
    const auto pairs = self.read(std::move(run), detail::kept_eigenpairs);
    return std::pair(pairs.vectors, pairs.values);
  });
  engine.def("log_det", [](const Engine& self, py::object run) {
    return self.read(std::move(run), [](const detail::State& state) {
      return detail::guarded([&] { return detail::Session(state).fitted.log_det(); });
    });
  });
}

}  // namespace laplace::python
