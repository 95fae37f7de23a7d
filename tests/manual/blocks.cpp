// Compiles the manual's C++ blocks, and runs the README's.

#include <laplace/io.h>
#include <laplace/laplace.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>

#include <iostream>

// The names that a block may use without declaring them. Only those that the README uses need a definition.
torch::nn::Sequential net{nullptr};
torch::Tensor x, y, x_new;
extern torch::Tensor x_held_out, y_held_out, x_more, y_more, ids, mask, labels, precision, mean, indices;
extern laplace::Laplace la;
extern laplace::Options options;
extern std::vector<laplace::Batch> loader;
extern torch::optim::Adam optimizer;
torch::Tensor summed_loss(const torch::Tensor& outputs, const torch::Tensor& targets);
struct Bert : torch::nn::Module {
  torch::Tensor forward(const torch::Tensor& input_ids, const torch::Tensor& attention_mask);
};
extern std::shared_ptr<Bert> bert;

#include "blocks.inc"

int main() {
  torch::manual_seed(0);
  net = torch::nn::Sequential(torch::nn::Linear(4, 8), torch::nn::Tanh(), torch::nn::Linear(8, 3));
  x = torch::randn({100, 4});
  y = net->forward(x).argmax(1);
  x_new = torch::randn({2, 4});
  std::filesystem::remove("net.laplace");
  readme();
  const auto saved = laplace::load("net.laplace").predict(x_new);
  return saved.mean().allclose(net->forward(x_new), 1e-4, 1e-5) && saved.variance().min().item<double>() > 0 ? 0 : 1;
}
