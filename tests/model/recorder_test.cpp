#include <gmock/gmock.h>
#include <torch/csrc/autograd/custom_function.h>

#include "support.h"

namespace laplace::test {
namespace {

namespace nn = torch::nn;
using Layers = std::vector<std::shared_ptr<nn::Module>>;

std::shared_ptr<Model> live_layers(const Layers& layers, Network::Forward forward) {
  const auto root = std::make_shared<nn::Module>();
  for (const auto& layer : layers) {
    root->register_module("layer" + std::to_string(root->children().size()), layer);
  }
  root->eval();
  return detail::live_model(root, std::move(forward), {});
}

// Linear(4, 4), and then `rest`.
std::shared_ptr<Model> linear_then(const std::function<at::Tensor(const at::Tensor&)>& rest) {
  const nn::Linear layer(4, 4);
  return live_layers({layer.ptr()}, [own = layer.ptr(), rest](const Tensors& x) { return rest(own->forward(x[0])); });
}

std::shared_ptr<Model> expect_faithful(const std::shared_ptr<Model>& live, std::vector<std::int64_t> shape,
                                       const std::vector<std::int64_t>& batches = {1, 6, 20}) {
  shape.insert(shape.begin(), 4);
  const auto record = live->store({torch::randn(shape)}, 20);
  EXPECT_FALSE(names_a_device(record));
  auto stored = detail::stored_model(record);
  EXPECT_EQ(names_of(stored->parameters()), names_of(live->parameters()));
  for (const auto batch : batches) {
    shape[0] = batch;
    const Tensors inputs{torch::randn(shape)};
    EXPECT_TRUE(is_close(stored->forward(inputs), live->forward(inputs), 1e-6));
    EXPECT_TRUE(is_close(joined(gradients_of(*stored, inputs)), joined(gradients_of(*live, inputs)), 1e-5));
  }
  return stored;
}

testing::AssertionResult is_not_stored(const std::shared_ptr<Model>& live, std::initializer_list<std::string> words) {
  return fails_with(ErrorCode::unsupported_network, words,
                    [&] { static_cast<void>(live->store({torch::randn({4, 4})}, 100)); });
}

class Recorder : public testing::Test {
  void SetUp() override { torch::manual_seed(3); }
};

TEST_F(Recorder, StoresAVolumetricNetwork) {
  nn::Sequential down(nn::Conv3d(nn::Conv3dOptions(1, 2, 2).stride(2)), nn::BatchNorm3d(2), nn::PReLU(),
                      nn::Dropout3d(), nn::ConvTranspose3d(nn::ConvTranspose3dOptions(2, 2, 2).stride(2)),
                      nn::GroupNorm(1, 2), nn::InstanceNorm3d(nn::InstanceNorm3dOptions(2).affine(true)),
                      nn::MaxPool3d(2));
  const auto live = live_layers({down.ptr()}, [&](const Tensors& x) {
    const auto up = nn::functional::interpolate(down->forward(x[0]), nn::functional::InterpolateFuncOptions()
                                                                         .scale_factor(std::vector{2.0, 2.0, 2.0})
                                                                         .recompute_scale_factor(false)
                                                                         .mode(torch::kNearest));
    return torch::cat({up.relu_(), x[0]}, 1).view({x[0].size(0), -1});
  });
  const auto stored = expect_faithful(live, {1, 4, 4, 4});
  EXPECT_EQ(stored->batch_limits().least, 1);
  EXPECT_EQ(stored->batch_limits().most, 20);
  EXPECT_THAT(*stored->inputs().at(0).shape, testing::ElementsAre(1, 4, 4, 4));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"[1, 4, 4, 6]"},
                         [&] { static_cast<void>(stored->forward({torch::zeros({2, 1, 4, 4, 6})})); }));
}

TEST_F(Recorder, StoresRecurrentLayers) {
  nn::LSTM lstm(nn::LSTMOptions(3, 4).batch_first(true).bidirectional(true).num_layers(2).dropout(0.5));
  nn::GRU gru(nn::GRUOptions(8, 2).batch_first(true));
  expect_faithful(live_layers({lstm.ptr(), gru.ptr()},
                              [&](const Tensors& x) { return std::get<1>(gru(std::get<0>(lstm(x[0]))))[0]; }),
                  {5, 3});
}

TEST_F(Recorder, StoresSelfAndCrossAttention) {
  nn::TransformerEncoderLayer encoder(nn::TransformerEncoderLayerOptions(4, 2).dim_feedforward(6));
  nn::MultiheadAttention attention(4, 2);
  const auto live = live_layers({encoder.ptr(), attention.ptr()}, [&](const Tensors& x) {
    const auto sequence = x[0].transpose(0, 1);
    const auto memory = encoder(sequence, torch::full({3, 3}, -1e9).triu(1));
    return std::get<0>(attention(sequence, memory, memory)).mean(0);
  });
  EXPECT_EQ(expect_faithful(live, {3, 4})->batch_limits().most, 20);
}

TEST_F(Recorder, StoresConstantsWritesAndWorkWithoutGradients) {
  const auto outside = torch::randn({4});
  const auto live = linear_then([&](const at::Tensor& h) {
    auto result = torch::empty({(2 * h.size(0)) + 1, 4});
    result.narrow(0, 0, h.size(0)).copy_(h * outside * outside.sum().item<double>());
    auto shift = torch::tensor(std::vector<float>{1, 2, 3, 4}).add_(torch::tensor({5.0F, 6.0F, 7.0F, 8.0F}));
    const auto frozen = [&] {
      const torch::NoGradGuard no_grad;
      return h.sin();
    }();
    return result.narrow(0, 0, h.size(0)) + shift + frozen + h.data().cos();
  });
  EXPECT_EQ(expect_faithful(live, {4})->batch_limits().most, 20);
}

TEST_F(Recorder, KeepsSeveralInputsWithTheirNamesAndTypes) {
  nn::Embedding table(5, 3);
  const auto live = detail::live_model(
      table.ptr(), [&](const Tensors& x) { return (table(x[0]) * x[1].unsqueeze(2)).sum(1); }, {"ids", "mask"});
  const Tensors inputs{torch::randint(5, {3, 4}), torch::rand({3, 4}) > 0.5};
  const auto stored = detail::stored_model(live->store(inputs, 8));
  EXPECT_EQ(stored->inputs().at(0).dtype, at::kLong);
  EXPECT_EQ(stored->inputs().at(1).name, "mask");
  EXPECT_TRUE(is_close(stored->forward(inputs), live->forward(inputs), 0));
}

TEST_F(Recorder, FixesTheBatchSizeWhereItMust) {
  const auto row_by_row = linear_then([](const at::Tensor& h) {
    Tensors rows;
    std::ranges::transform(h.unbind(), std::back_inserter(rows), [](const auto& row) { return row.tanh(); });
    return torch::stack(rows);
  });
  EXPECT_EQ(expect_faithful(row_by_row, {4}, {16})->batch_limits().least, 16);
  const auto quadratic = linear_then([](const auto& h) { return h + torch::zeros({h.size(0) * h.size(0)}).sum(); });
  EXPECT_EQ(expect_faithful(quadratic, {4}, {16})->batch_limits().least, 16);
  const auto only_four = linear_then([](const auto& h) { return h.view({4, 4}); });
  EXPECT_EQ(expect_faithful(only_four, {4}, {4})->batch_limits().most, 4);
  const auto squeezing = linear_then([](const auto& h) { return h.unsqueeze(1).squeeze().softmax(1); });
  EXPECT_EQ(expect_faithful(squeezing, {4}, {2, 20})->batch_limits().least, 2);
}

TEST_F(Recorder, RefusesBranchesOnValuesAndOnTheBatchSize) {
  EXPECT_TRUE(is_not_stored(linear_then([](const at::Tensor& h) { return h.sum().item<float>() > 0 ? h : -h; }),
                            {"aten::item", "layer0."}));
  EXPECT_TRUE(is_not_stored(linear_then([](const auto& h) { return h.max().is_nonzero() ? h : -h; }), {"is_nonzero"}));
  EXPECT_TRUE(is_not_stored(linear_then([](const auto& h) { return (h > 99).nonzero().numel() > 0 ? h : -h; }),
                            {"aten::nonzero", "layer0."}));
  EXPECT_TRUE(is_not_stored(linear_then([](const at::Tensor& h) { return h.index({h > 99}).numel() > 0 ? h : -h; }),
                            {"aten::index", "every branch"}));
  EXPECT_TRUE(is_not_stored(linear_then([](const auto& h) { return h.size(0) > 90 ? h.tanh() : h.sin(); }),
                            {"batch size", "aten::tanh", "layer0."}));
  EXPECT_TRUE(
      is_not_stored(linear_then([](const auto& h) { return h.size(0) == 1 ? h.tanh() : h.sin(); }), {"aten::tanh"}));
  EXPECT_TRUE(
      is_not_stored(linear_then([](const auto& h) { return h / h.size(0) / std::sqrt(h.size(0)); }), {"off by"}));
}

TEST_F(Recorder, NeverBakesInData) {
  const auto peeking = linear_then([](const at::Tensor& h) { return h * h.const_data_ptr<float>()[0]; });
  EXPECT_TRUE(is_not_stored(peeking, {"memory directly"}));
  auto previous = torch::zeros({4});
  const auto remembering =
      linear_then([&](const auto& h) { return h + std::exchange(previous, h.detach()[0].clone()); });
  static_cast<void>(remembering->forward({torch::randn({2, 4})}));
  EXPECT_TRUE(is_not_stored(remembering, {"state"}));
}

struct FlipGradient : torch::autograd::Function<FlipGradient> {
  static at::Tensor forward(torch::autograd::AutogradContext* /*context*/, const at::Tensor& x) { return x * 1; }
  static Tensors backward(torch::autograd::AutogradContext* /*context*/, Tensors grads) { return {-grads[0]}; }
};

TEST_F(Recorder, RefusesWhatWouldChangeTheResultOrItsDerivative) {
  EXPECT_TRUE(
      is_not_stored(linear_then([](const auto& h) { return torch::dropout(h, 0.5, true); }), {"dropout", ".eval()"}));
  EXPECT_TRUE(
      is_not_stored(linear_then([](const auto& h) { return h.view(at::kInt).to(h.dtype()); }), {"view", "layer0."}));
  const auto custom = linear_then([](const auto& h) { return FlipGradient::apply(h); });
  for (const auto& parameter : custom->parameters()) {
    parameter.value.set_requires_grad(false);
  }
  EXPECT_TRUE(is_not_stored(custom, {"custom autograd function"}));
  const nn::Linear layer(4, 4);
  const auto transposed = layer->weight.t();
  EXPECT_TRUE(is_not_stored(live_layers({layer.ptr()}, [&](const Tensors& x) { return x[0].mm(transposed); }),
                            {"aten::mm", "outside forward"}));
}

}  // namespace
}  // namespace laplace::test
