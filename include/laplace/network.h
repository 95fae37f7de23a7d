#pragma once

#include <ATen/core/Tensor.h>
#include <laplace/export.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace torch::nn {
class Module;
}
namespace torch::jit {
struct Module;
}

namespace laplace {

namespace detail {
class Model;
}

/// A trained network: a live module, or one read from a file. Copies share it.
class LAPLACE_API Network {
 public:
  /// Runs the module on a batch. Axis 0 of each input, and of the result, counts the examples.
  using Forward = std::function<at::Tensor(const std::vector<at::Tensor>& inputs)>;

  /// A module whose forward takes one tensor and returns one. Throws invalid_argument if it is null.
  template <typename Net>
  Network(const std::shared_ptr<Net>& module)
      : Network(module, [net = module.get()](const auto& inputs) -> at::Tensor { return net->forward(inputs.at(0)); },
                {"x"}) {}

  /// The same in a holder, such as torch::nn::Sequential.
  template <typename Holder, typename = typename Holder::ContainedType>
  Network(const Holder& holder) : Network(holder.is_empty() ? nullptr : holder.ptr()) {}

  /// A module with any other forward: `forward` calls it. `input_names` lets inputs be given by name.
  /// Throws invalid_argument if the module or `forward` is null.
  Network(std::shared_ptr<torch::nn::Module> module, Forward forward, std::vector<std::string> input_names = {});

  /// The same in a holder.
  template <typename Holder, typename = typename Holder::ContainedType>
  Network(const Holder& holder, Forward forward, std::vector<std::string> input_names = {})
      : Network(holder.is_empty() ? nullptr : holder.ptr(), std::move(forward), std::move(input_names)) {}

  /// A scripted or traced module. `output` picks from a tuple, by position, or from a dict or named tuple, by name.
  /// Throws unsupported_network.
  Network(const torch::jit::Module& module, const std::string& output = {});

  /// Reads a torch.export file (.pt2), a TorchScript file (.pt) or the network in an archive, onto the CPU.
  /// `output` is as above. Throws invalid_file, unsupported_network, or invalid_argument for an unknown `output`.
  /// TorchScript files can run code: load only those that you trust.
  static Network load(const std::filesystem::path& path, const std::string& output = {});

 private:
  friend class Laplace;
  explicit Network(std::shared_ptr<detail::Model> model) : model_(std::move(model)) {}

  std::shared_ptr<detail::Model> model_;
};

}  // namespace laplace
