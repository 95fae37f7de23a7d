#pragma once

#include <torch/types.h>

#include <string>

/// Checks that posteriors give the same results on the CPU and on another device, and can move between the two. The
/// tests of each device share them. Each function reports its own failures to GoogleTest.
namespace laplace::test {

/// Fits every Cell, and a sampled posterior, on `device`, and saves each with and without its network. Another process,
/// which has no such device, must then give the same predictions, evidence and retuned prior.
void expect_cells_leave(torch::Device device);

/// Fits every Cell, and a sampled posterior, on the CPU. Each must give the same results on `device`, whether it gets
/// there by load, by load_posterior or by moving the network after the fit.
void expect_cells_arrive(torch::Device device);

/// Fits named_case(`name`) on `device`. The posterior and its archive must predict as a fit on the CPU does.
void expect_case_crosses(const std::string& name, torch::Device device);

/// Fast fits on `device`, tuned on held-out data, must predict as those on the CPU do. The networks cover each method
/// of estimating the variances.
void expect_fast_crosses(torch::Device device);

/// An index outside an embedding table must throw an error that names its row, and leave the device usable.
void expect_bad_index_is_caught(torch::Device device);

/// Float32 convolutions must give the CPU's results, which TF32 would not, and leave the process's TF32 setting as it
/// was.
void expect_convolutions_keep_their_precision(torch::Device device);

/// LSTM and GRU layers on `device` must have the second derivatives that Curvature::hessian needs.
void expect_recurrences_have_a_hessian(torch::Device device);

}  // namespace laplace::test
