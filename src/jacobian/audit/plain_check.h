#pragma once

#include <cstdint>
#include <set>

#include "jacobian/linearization.h"

/// Checks a Linearization's batched, factored gradients against plain autograd on one example at a time. A fit does so
/// on its first rows, and fits and predictions do so on the batches that an Audit picks.
namespace laplace::detail {

/// The gradient of a fixed random weighting of the network's outputs, summed over the rows of `inputs`, each run alone.
/// There is one tensor for each parameter block of the selection.
Tensors random_gradient(const Runner& runner, const Selection& selection, const Tensors& inputs,
                        LayerHooks::Options options);

/// Indices of the parameters in which two gradients differ by more than rounding. `found` and `wanted` have one tensor
/// for each parameter block, as from random_gradient.
std::set<std::size_t> differing_parameters(const Tensors& found, const Tensors& wanted, const Runner& runner,
                                           const Selection& selection);

/// Indices of the parameters whose factored gradient for `inputs` differs from that of plain autograd.
std::set<std::size_t> misfactored_parameters(const Runner& runner, const Selection& selection, const Tensors& inputs);

/// Estimated time of the linearisation's forward pass and of its backward passes so far, on one CPU core.
double seconds_of_work(const Linearization& linearization);
/// Estimated time of audit_batch for the linearisation, on one CPU core.
double seconds_of_audit(const Linearization& linearization, Linearization::Needs needs);

/// Runs one row of the batch alone under plain autograd, and compares its output with the batch's. Unless `needs` is
/// Needs::output, also compares a random projection of its Jacobian. Rounding can flip a ReLU, so AuditFailure is
/// thrown only if a second test confirms the difference.
void audit_batch(Linearization& linearization, Linearization::Needs needs, Audit& audit);

}  // namespace laplace::detail
