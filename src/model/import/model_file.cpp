#include <c10/core/InferenceMode.h>

#include "core/open_file.h"
#include "core/text.h"
#include "model/import/importers.h"
#include "model/program/program.h"
#include "model/sources.h"

namespace laplace::detail {
namespace {

[[noreturn]] void refuse_without_graph(std::string_view what) {
  fail(ErrorCode::invalid_file,
       "it is {}, which does not say what the network computes. In Python, with the network as `model` and a batch as "
       "`x`:\n"
       "  program = torch.export.export(model.eval(), (x,), dynamic_shapes=({{0: torch.export.Dim.DYNAMIC}},))\n"
       "  torch.export.save(program, \"model.pt2\")",
       what);
}

std::shared_ptr<Model> read_by_content(const std::filesystem::path& path, std::string_view bytes,
                                       const std::string& output) {
  constexpr std::string_view pickled = "a state dict or a pickled module";
  constexpr std::size_t safetensors_header = 8;
  if (bytes.size() > safetensors_header && bytes[safetensors_header] == '{') {
    refuse_without_graph("a safetensors file");
  }
  if (bytes.starts_with('\x80')) {
    refuse_without_graph(pickled);
  }
  if (!bytes.starts_with("PK")) {
    fail(ErrorCode::invalid_file, "it is neither a torch.export file (.pt2) nor a TorchScript file (.pt)");
  }
  const ZipFile file(path);
  if (file.has("archive_format")) {
    return std::make_shared<Program>(import_pt2(file, output));
  }
  if (file.has("constants.pkl")) {
    if (path.extension() == ".pt2" || path.extension() == ".laplace") {  // names that promise that no code runs
      fail(ErrorCode::invalid_file,
           "despite its name it is a TorchScript file, which can run code. If you trust it, rename it to end in .pt");
    }
    for (const auto& entry : file.entries()) {
      static_cast<void>(file.bytes(entry.first));  // checks it
    }
    return import_script(path, output);
  }
  if (file.has("data.pkl")) {
    refuse_without_graph(pickled);
  }
  if (file.has("serialized_exported_program.json")) {
    fail(ErrorCode::invalid_file, "an old PyTorch exported it. Export it again with PyTorch 2.10 or later");
  }
  fail(ErrorCode::invalid_file, "it is a zip file, but not from torch.export.save or torch.jit.save");
}

}  // namespace

std::shared_ptr<Model> read_model_file(const std::filesystem::path& path, const std::string& output) {
  std::string head(16, '\0');
  head.resize(open_file(path).read_at(0, head));
  if (head.empty()) {
    refuse_file(path.string(), "it is empty");
  }
  const c10::InferenceMode usable_by_autograd(false);
  try {
    return read_by_content(path, head, output);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", path.string(), error.what());
  } catch (const std::exception& error) {
    fail(ErrorCode::invalid_file, "{}: it is damaged, or not a model that this LibTorch can read: {}", path.string(),
         reason(error));
  }
}

}  // namespace laplace::detail
