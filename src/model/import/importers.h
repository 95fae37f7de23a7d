#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "model/import/zip_file.h"
#include "model/program/graph.h"

namespace laplace::detail {

/// A torch.export file.
Graph import_pt2(const ZipFile& file, const std::string& output);
/// A TorchScript file.
std::shared_ptr<Model> import_script(const std::filesystem::path& path, const std::string& output);

}  // namespace laplace::detail
