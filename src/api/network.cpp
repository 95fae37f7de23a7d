#include <laplace/network.h>

#include "api/storage/storage.h"
#include "model/sources.h"

namespace laplace {

using detail::guarded;

Network::Network(std::shared_ptr<torch::nn::Module> module, Forward forward, std::vector<std::string> input_names) {
  if (!module || !forward) {
    detail::fail(ErrorCode::invalid_argument, "the network's {} is null", module ? "forward" : "module");
  }
  model_ = detail::live_model(std::move(module), std::move(forward), std::move(input_names));
}

Network::Network(const torch::jit::Module& module, const std::string& output)
    : model_(guarded([&] {
        const detail::PlainMode mode;
        return detail::script_model(module, output);
      })) {}

Network Network::load(const std::filesystem::path& path, const std::string& output) {
  const detail::PlainMode mode;
  if (!detail::is_archive(path)) {
    return Network(guarded([&] { return detail::read_model_file(path, output); }));
  }
  if (!output.empty()) {
    detail::fail(ErrorCode::invalid_argument, "{} is an archive, whose network has one output; do not ask for '{}'",
                 path.string(), output);
  }
  return Network(detail::network_in(detail::read_archive(path).record, path));
}

}  // namespace laplace
