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

/// A handle to the trained network that a Laplace object works on: a LibTorch module, a TorchScript module, or a
/// network read from a file. Modules convert to it implicitly. The weights are shared, never copied, and copies of a
/// Network refer to the same module.
class LAPLACE_API Network {
 public:
  /// Runs the module on a batch. Axis 0 of each input, and of the result, counts the examples.
  using Forward = std::function<at::Tensor(const std::vector<at::Tensor>& inputs)>;

  /// A module whose forward takes one tensor and returns one. Throws invalid_argument if it is null.
  template <typename Net>
  Network(const std::shared_ptr<Net>& module)
      : Network(module, [net = module.get()](const auto& inputs) -> at::Tensor { return net->forward(inputs.at(0)); },
                {"x"}) {}

  /// A module holder, such as torch::nn::Sequential, whose forward takes one tensor and returns one. Throws
  /// invalid_argument if the holder is empty.
  template <typename Holder, typename = typename Holder::ContainedType>
  Network(const Holder& holder) : Network(holder.is_empty() ? nullptr : holder.ptr()) {}

  /// A module whose forward has any other signature, with a function `forward` that calls it. `input_names` names that
  /// function's inputs in order, so that data can give them by name.
  /// Throws invalid_argument if the module or `forward` is null.
  Network(std::shared_ptr<torch::nn::Module> module, Forward forward, std::vector<std::string> input_names = {});

  /// A module holder, with a function `forward` that calls the module, and optional names for that function's inputs.
  /// Throws invalid_argument if the holder is empty or `forward` is null.
  template <typename Holder, typename = typename Holder::ContainedType>
  Network(const Holder& holder, Forward forward, std::vector<std::string> input_names = {})
      : Network(holder.is_empty() ? nullptr : holder.ptr(), std::move(forward), std::move(input_names)) {}

  /// A scripted or traced module. If it returns several tensors, `output` picks one: by position from a tuple, or by
  /// name from a dict or named tuple. Throws unsupported_network.
  Network(const torch::jit::Module& module, const std::string& output = {});

  /// Reads a torch.export file (.pt2), a TorchScript file (.pt) or the network that Laplace::save stored, onto the CPU.
  /// If the network returns several tensors, `output` picks one, by position or by name.
  /// Throws invalid_file, unsupported_network, or invalid_argument for an unknown `output`.
  /// TorchScript files can run code: load only those that you trust.
  static Network load(const std::filesystem::path& path, const std::string& output = {});

 private:
  friend class Laplace;
  explicit Network(std::shared_ptr<detail::Model> model) : model_(std::move(model)) {}

  std::shared_ptr<detail::Model> model_;
};

}  // namespace laplace
