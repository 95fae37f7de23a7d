#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "model/import/zip_file.h"
#include "model/program/graph.h"

/// The readers of the two formats of model file, between which read_model_file chooses. `output` names the tensor to
/// use if the network returns several. A damaged file may raise any std::exception.
namespace laplace::detail {

/// Translates a torch.export (.pt2) file, without running any code from it.
Graph import_pt2(const ZipFile& file, const std::string& output);
/// Loads a TorchScript file on the CPU and translates it into a Program. Loading can run code from the file.
std::shared_ptr<Model> import_script(const std::filesystem::path& path, const std::string& output);

}  // namespace laplace::detail
