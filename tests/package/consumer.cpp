// A user's program. It fits, saves, loads and predicts, and leaves line.laplace and line.csv for the command line.
#include <laplace/laplace.h>
#include <torch/nn/modules/linear.h>

#include <fstream>
#include <iostream>

int main() {
  constexpr double kPrior = 2;
  constexpr double kNoise = 0.5;
  const auto x = at::arange(120, at::kDouble).square().sin().view({40, 3});
  const auto y = x.sum(1, /*keepdim=*/true);
  torch::nn::Linear line(torch::nn::LinearOptions(3, 1).bias(false));
  line->to(at::kDouble);
  line->weight.detach().fill_(1);

  laplace::Laplace fitted(
      line, {.likelihood = laplace::Likelihood::regression, .prior_precision = kPrior, .sigma_noise = kNoise});
  fitted.fit(x, y);
  fitted.save("line.laplace");
  const auto prediction = laplace::load("line.laplace").predict(x);

  // For a linear model the approximation is exact.
  const auto precision = x.t().mm(x) / (kNoise * kNoise) + kPrior * at::eye(3, at::kDouble);
  const auto variance = (x.mm(precision.inverse()) * x).sum(1, /*keepdim=*/true);
  if (!prediction.mean().allclose(y, 1e-9, 0) || !prediction.variance().allclose(variance, 1e-9, 0)) {
    std::cerr << "The prediction differs from the closed form.\n";
    return 1;
  }

  std::ofstream table("line.csv");
  table.precision(17);
  table << "a,b,c,y,exact\n";
  for (const auto& row : at::cat({x, y, variance}, 1).unbind()) {
    for (int column = 0; column < 5; ++column) {
      table << row[column].item<double>() << (column < 4 ? ',' : '\n');
    }
  }

  try {
    laplace::load("line.csv");
  } catch (const laplace::Error& error) {
    return error.code() == laplace::ErrorCode::invalid_file ? 0 : 1;
  }
  std::cerr << "A table was loaded as an archive.\n";
  return 1;
}
