#include "likelihood/regression/squared_error.h"

#include <numbers>

#include "linalg/linalg.h"

namespace laplace::detail {
namespace {

class SquaredError final : public BatchLoss {
 public:
  explicit SquaredError(const LabelledOutput& batch)
      : BatchLoss(batch),
        precisions_(batch.precisions.defined() ? linalg::upload(batch.precisions, output().device())
                                               : at::ones({1}, output().options())) {}

  static Tensor checked_targets(const GivenTargets& given) {
    return given.one_for_each_output("; give one target for each output");
  }

  static double of_constant(const Totals& totals, const Tensor& precisions) {
    const auto spread = 0.5 * (totals.squares - totals.targets * totals.mean_target()).clamp_min(0).cpu();
    return (precisions.defined() ? spread * precisions : spread).sum().item<double>();
  }

  static Tensor of_forecast(const Forecast& forecast, const Tensor& observed) {
    const auto& [mean, variance] = forecast;
    return 0.5 * ((mean - observed).square() / variance + (variance * (2 * std::numbers::pi)).log());
  }

  [[nodiscard]] Totals totals() const override {
    return {.loss = 0.5 * precisions_ * by_output((output() - targets()).square()),
            .counts = by_output(at::ones_like(targets())),
            .targets = by_output(targets()),
            .squares = by_output(targets().square())};
  }

 protected:
  [[nodiscard]] Tensor gradient() const override { return precisions_ * (output() - targets()); }

  [[nodiscard]] Tensor sampled_gradients(const Sampler& sampler) const override {
    return draws(sampler, &Random::normal, output().size(2)) * precisions_.sqrt();
  }

  [[nodiscard]] Cotangents hessian_root() const override {
    return Cotangents::diagonal(precisions_.sqrt().expand_as(output()));
  }

 private:
  Tensor precisions_;
};

}  // namespace

const Loss squared_error = loss_from<SquaredError>();

}  // namespace laplace::detail
