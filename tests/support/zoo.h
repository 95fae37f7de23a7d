#pragma once

#include <laplace/laplace.h>
#include <torch/autograd.h>
#include <torch/nn.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

// The small networks, with data, that tests fit, and the combinations of weights and structure to try on them.
namespace laplace::test {

using torch::Tensor;
using Tensors = std::vector<Tensor>;

/// An empty module to which a test adds layers and weights. Case::forward says how they are run.
struct Parts : torch::nn::Module {
  template <typename Holder>
  Holder add(const std::string& name, Holder layer) {
    register_module(name, layer);
    return layer;
  }
  Tensor weight(const std::string& name, torch::IntArrayRef shape) {
    return register_parameter(name, torch::randn(shape) / 2);
  }
};

/// A small float64 network with training data `x` and `y`, and test inputs `x_test`.
struct Case {
  std::shared_ptr<Parts> net = std::make_shared<Parts>();
  Network::Forward forward{};
  Likelihood likelihood = Likelihood::classification;
  std::int64_t class_axis = -1;
  Tensors x{};
  Tensor y{};
  Tensors x_test{};

  [[nodiscard]] Network network() const { return {net, forward}; }
  /// Finishes a case whose network and forward are set. Adds noise to the initial weights, and makes 9 training rows
  /// with targets and 3 test rows, with inputs from `draw`.
  void complete(const std::function<Tensors(std::int64_t rows)>& draw);
  /// Finishes a case with one input, whose examples have this `shape` and standard normal values.
  void complete(torch::IntArrayRef shape);
  /// Converts the network and the floating-point inputs to `dtype`. The targets keep their type.
  void convert(torch::ScalarType dtype);
};

// Each function that returns a Case gives the same weights and data every time.
Case mlp(Likelihood likelihood = Likelihood::classification, std::int64_t outputs = 3);
/// The case called `name`, which is one of case_names().
Case named_case(const std::string& name);
std::vector<std::string> case_names();
/// A network whose layer "first" has so many inputs, and "second" so many outputs, that a fast fit truncates their
/// Kronecker factors.
Case wide_network();
/// A convolutional network that classifies each pixel of an 8 × 8 image. Each output depends on neighbouring pixels
/// too.
Case pixel_network(std::int64_t classes = 3);
/// A model that takes four tokens and predicts a class for each. The last layer's weight is "head", or with `is_tied`
/// the embedding's own.
Case language_model(std::int64_t vocabulary, bool is_tied);

/// Fits on the case's training data. The case's likelihood and class axis replace those in `options`.
Laplace fitted_on(const Case& c, Options options);

/// One cell of the test matrix: a choice of weights with a structure, for which the exact posterior is known. The gp
/// cells keep every row.
struct Cell {
  std::string name;
  Weights weights;
  Structure structure;
};
/// The cells with a single structure, which suit any network.
std::vector<Cell> plain_cells();
/// plain_cells(), and cells that mix structures. The network must have a layer called "head".
std::vector<Cell> cells();
std::ostream& operator<<(std::ostream& stream, const Cell& cell);

/// The texts of the summary's messages at this level, joined.
std::string messages_of(const Laplace& posterior, Message::Level level = Message::Level::warning);
/// How the summary says that this parameter was treated, such as "linear kron".
std::string treatment_of(const Laplace& posterior, const std::string& parameter);

}  // namespace laplace::test
