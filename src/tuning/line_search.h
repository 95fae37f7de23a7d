#pragma once

#include <functional>

/// One-dimensional searches without derivatives, which held-out tuning runs over the log of the prior and the noise.
namespace laplace::detail {

/// Returns the x in [low, high] that minimises `f`. It scans a grid of about this `spacing`, then refines the best
/// point by golden-section search, so it can miss a dip that is narrower than the grid.
double lowest_point(const std::function<double(double)>& f, double low, double high, double spacing);

/// Bisects for the point at which `holds` turns true, and returns an x at most `tolerance` above it. `holds` is assumed
/// to be false at `low` and true at `high`.
double first_true(const std::function<bool(double)>& holds, double low, double high, double tolerance);

}  // namespace laplace::detail
