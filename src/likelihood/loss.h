#pragma once

#include <laplace/options.h>

#include <cstdint>
#include <memory>

#include "core/random.h"
#include "jacobian/cotangents.h"
#include "likelihood/table.h"
#include "likelihood/targets.h"
#include "likelihood/totals.h"

namespace laplace::detail {

/// One batch of a fit.
struct LabelledOutput {
  Tensor output{};  ///< [B, terms, C].
  Targets targets{};
  Tensor precisions{};  ///< [C] on the CPU, where each output has its own noise; else undefined.
};

/// The loss of one batch, and its curvature in the outputs.
class BatchLoss {
 public:
  explicit BatchLoss(const LabelledOutput& batch) : output_(batch.output.to(at::kDouble)), targets_(batch.targets) {}
  virtual ~BatchLoss() = default;

  /// Autograd can differentiate their loss.
  [[nodiscard]] virtual Totals totals() const = 0;
  /// Vectors whose outer products sum to the curvature that the options ask for.
  [[nodiscard]] Cotangents root(const Options& options, std::int64_t first_row) const;

 protected:
  /// Each row's own random numbers.
  struct Sampler {
    std::int64_t samples = 1;
    Random random{};
    std::int64_t first_row = 0;
  };

  /// [B, terms, C].
  [[nodiscard]] virtual Tensor gradient() const = 0;
  /// Gradients for targets that are drawn from the network's own prediction: [B, terms, samples, C].
  [[nodiscard]] virtual Tensor sampled_gradients(const Sampler& sampler) const = 0;
  /// A root of the Hessian in the outputs, with zeros for what is left out.
  [[nodiscard]] virtual Cotangents hessian_root() const = 0;

  [[nodiscard]] const Tensor& output() const { return output_; }
  [[nodiscard]] const Tensor& targets() const { return targets_.values; }
  /// With zeros for the targets that are left out.
  [[nodiscard]] Tensor masked(const Tensor& values) const;
  /// The masked sum over examples and terms.
  [[nodiscard]] Tensor by_output(const Tensor& values) const { return masked(values).flatten(0, 1).sum(0); }
  /// Of Random::normal or Random::uniform: [B, terms, samples, width].
  [[nodiscard]] Tensor draws(const Sampler& sampler, Random::Draw draw, std::int64_t width) const;

 private:
  Tensor output_;
  Targets targets_;
};

/// A predictive distribution for a batch, as float64 [B, terms, C] on the CPU.
struct Forecast {
  Tensor values{};    ///< Logits, or the mean of numbers.
  Tensor variance{};  ///< Of numbers, with any noise.
};

/// The mathematics of one likelihood.
struct Loss {
  /// As float64 Targets::values, in which ignored_label may leave a class out. Throws invalid_data.
  Tensor (*checked_targets)(const GivenTargets& given);
  std::unique_ptr<BatchLoss> (*of_batch)(const LabelledOutput& batch);
  /// That of the best prediction that ignores the inputs. For classes it is learnt row by row, by learning_loss.
  double (*of_constant)(const Totals& totals, const Tensor& precisions);
  /// Minus the log probability of each target: [B, terms, 1 or C].
  Tensor (*of_forecast)(const Forecast& forecast, const Tensor& targets);
};

/// The least loss of predicting each label from the counts of those before it, plus one pseudo-count for all classes,
/// for `counts` [..., classes]. The labels' own frequencies would flatter a constant where few labels meet many
/// classes.
double learning_loss(const Tensor& counts);

/// From a BatchLoss that has the other three as static functions.
template <typename Derived>
constexpr Loss loss_from() noexcept {
  return {.checked_targets = Derived::checked_targets,
          .of_batch = [](const LabelledOutput& batch) -> std::unique_ptr<BatchLoss> {
            return std::make_unique<Derived>(batch);
          },
          .of_constant = Derived::of_constant,
          .of_forecast = Derived::of_forecast};
}

inline const Loss& loss_of(Likelihood likelihood) {
  return *kind_of(likelihood).loss;
}

/// `given` is checked, and moved to the device. Throws invalid_data.
Targets read_targets(Likelihood likelihood, const GivenTargets& given, at::Device device);

/// The negative log likelihood of each term: [B, terms], with 0 for a term that is left out.
Tensor term_nll(Likelihood likelihood, const Forecast& forecast, const Targets& targets);

/// How many cotangents each term has.
std::int64_t cotangents_per_term(const Options& options, std::int64_t classes);

}  // namespace laplace::detail
