#pragma once

#include <cstdint>
#include <set>

#include "jacobian/linearization.h"

/// Holds a linearisation's fast paths against plain autograd on one example at a time.
namespace laplace::detail {

/// For each piece, the gradient of one fixed random sum of the outputs for `inputs`, summed over their rows.
Tensors random_gradient(const Runner& runner, const Selection& selection, const Tensors& inputs, Tap::Options options);

/// The parameters in which two such gradients differ by more than rounding.
std::set<std::size_t> differing_parameters(const Tensors& found, const Tensors& wanted, const Runner& runner,
                                           const Selection& selection);

/// The parameters whose factored gradient for `inputs` is not that of plain autograd.
std::set<std::size_t> misfactored_parameters(const Runner& runner, const Selection& selection, const Tensors& inputs);

/// Estimates, in seconds, of the work that a linearisation has done so far, and of auditing it.
double seconds_of_work(const Linearization& linearization);
double seconds_of_audit(const Linearization& linearization, Linearization::Needs needs);

/// Compares one row's output, and a random projection of its Jacobian as far as `needs` asks for it, with plain
/// autograd on that row alone. Throws AuditFailure if a second test confirms a difference.
void audit_batch(Linearization& linearization, Linearization::Needs needs, Audit& audit);

}  // namespace laplace::detail
