#pragma once

#include <optional>

#include "jacobian/block.h"

namespace laplace::detail {

/// A Jacobian in the form that linalg::add_run_gram takes, to sum the full curvature JᵀJ with less arithmetic.
///
///   gradient[r, k, p] = g[r, k, run of p] · a[r, p]
///
/// A run is the consecutive weights that feed one output of a layer with one position: a row of its matrix, or the
/// chosen part of that row. Any other weight is a run by itself, with a = 1.
struct Runs {
  Tensor g;       ///< [R, K, runs].
  Tensor a;       ///< [R, weights].
  Shape lengths;  ///< Number of weights in each run.
};

/// `jacobian` as Runs, if JᵀJ is quicker to sum in that form: on a CPU, with enough rows and cotangents, and long runs.
std::optional<Runs> runs_for_gram(const Jacobian& jacobian);

}  // namespace laplace::detail
