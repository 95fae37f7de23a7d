#pragma once

#include <torch/nn/module.h>

#include <memory>

namespace laplace::detail {

/// Puts `root` and its submodules in evaluation mode, as Model::evaluation_mode does for a live module. When the last
/// token that covers them is destroyed, each submodule gets its own earlier mode back. Safe from many threads.
std::shared_ptr<void> hold_in_evaluation_mode(const std::shared_ptr<torch::nn::Module>& root);

}  // namespace laplace::detail
