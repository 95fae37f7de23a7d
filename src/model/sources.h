#pragma once

#include <laplace/network.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "core/record.h"
#include "model/model.h"

/// The ways to make a Model: from a C++ module, a TorchScript module, a model file or an archive. Where a network
/// returns several tensors, `output` names the one to use, as in pick_output.
namespace laplace::detail {

/// Wraps a C++ module without copying it. `forward` runs it, and `input_names` may be empty. Throws invalid_argument if
/// the module or `forward` is null.
std::shared_ptr<Model> live_model(std::shared_ptr<torch::nn::Module> module, Network::Forward forward,
                                  std::vector<std::string> input_names);

/// Translates a TorchScript module into a Program that shares its parameters. The module is not changed. Throws
/// unsupported_network.
std::shared_ptr<Model> script_model(const torch::jit::Module& module, const std::string& output);

/// Reads a torch.export or TorchScript file, told apart by content, into a Program on the CPU. Throws invalid_file, or
/// unsupported_network for a valid file whose network cannot be translated.
std::shared_ptr<Model> read_model_file(const std::filesystem::path& path, const std::string& output);

/// Rebuilds the network that Model::store wrote. The record is untrusted: anything malformed throws invalid_file.
std::shared_ptr<Model> stored_model(const Record& record);

}  // namespace laplace::detail
