#pragma once

#include <torch/nn/module.h>

#include <memory>

namespace laplace::detail {

/// Model::evaluation_mode for a live module. Each submodule gets its own mode back.
std::shared_ptr<void> hold_in_evaluation_mode(const std::shared_ptr<torch::nn::Module>& root);

}  // namespace laplace::detail
