#pragma once

#include <torch/types.h>

#include <string>

/// What must hold between the CPU and any other device. Each reports its own failures.
namespace laplace::test {

/// Fits every cell, and a sampled posterior, on the device and saves each in both ways. Another process, which has no
/// such device, must then give the same predictions, evidence and retuned prior.
void expect_cells_leave(torch::Device device);

/// The same from the CPU onto the device, by a load of either kind, and by moving the network after the fit.
void expect_cells_arrive(torch::Device device);

/// Fits a named case on the device, and holds it and its archive against a fit on the CPU.
void expect_case_crosses(const std::string& name, torch::Device device);

/// The same for fast fits, their held-out tuning and their predictions, by each method that they have.
void expect_fast_crosses(torch::Device device);

/// A row with an index outside its table is named, and the device still works afterwards.
void expect_bad_index_is_caught(torch::Device device);

/// Float32 convolutions give the CPU's results, where TF32 would not, and the process keeps its own setting.
void expect_convolutions_keep_their_precision(torch::Device device);

/// Recurrent layers have the second derivatives that Curvature::hessian needs.
void expect_recurrences_have_a_hessian(torch::Device device);

}  // namespace laplace::test
