#pragma once

#include <laplace/data.h>
#include <laplace/options.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fit/inputs/input_form.h"
#include "fit/records/fingerprint.h"
#include "pass/schedule.h"
#include "posterior/mixed/mix.h"
#include "tuning/evidence.h"

namespace laplace::detail {

/// Everything that a fit found. It knows no prior and no device, and never changes.
struct Fit {
  Likelihood likelihood = Likelihood::classification;
  Curvature curvature_kind = Curvature::ggn;
  std::string weights_kind{};
  Mix mix{};

  InputForm inputs{};
  OutputForm output{};  ///< Under the reward likelihood, this and the inputs are those of a single item.
  std::shared_ptr<const Selection> selection{};
  bool is_head = false;  ///< The chosen weights are one layer, whose result is the output. Only for describing the fit.
  std::shared_ptr<const FittedCurvature> curvature{};
  std::shared_ptr<const Fingerprint> fingerprint{};

  std::int64_t rows = 0;
  double loss = 0;
  double target_values = 0;      ///< In regression, else 0.
  double labels = 0;             ///< Except in regression.
  double correct = 0;            ///< How many of them the network gets right.
  Tensor noise_ratios{};         ///< Each output's noise over σ: float64 [C] with a geometric mean of 1; or undefined.
  std::int64_t mask_input = -1;  ///< The input that is 0 at the padding that Kronecker factors leave out; or -1.
  Audit::Counts audits{};        ///< Of all the fit's passes.
  Data::Description names{};
  std::vector<Message> messages{};

  // Kept in memory only: an archive holds none of the user's data, and nothing about the host that fitted.
  Tensors first_rows{};
  std::vector<Message> host_messages{};
  std::shared_ptr<CostCache> costs = std::make_shared<CostCache>();
  std::shared_ptr<Audit> audit = std::make_shared<Audit>();  ///< Of the predictions, over all calls.

  /// Of one example like those that are `given`.
  [[nodiscard]] Cost cost(const Runner& runner, const Inputs& given, std::int64_t first_row) const;

  /// `prior_mean` may be undefined.
  [[nodiscard]] Evidence evidence(const FittedCurvature& of, const ParameterTable& parameters, double temperature,
                                  const Tensor& prior_mean) const;
  /// What divides the curvature: σ to this power.
  [[nodiscard]] double sigma_power() const { return curvature_kind == Curvature::ef ? 4 : 2; }
  /// Those of the chosen parameters.
  [[nodiscard]] std::vector<std::string> layer_names(const ParameterTable& parameters) const;

  /// How the network's output and weights are laid out. Sums add up only if they agree on it.
  [[nodiscard]] Record store_form() const;
  /// Without a curvature, all the rest.
  [[nodiscard]] Record store() const;
  /// `check_weights` sees the fingerprint before anything that presumes the network's parameters is read.
  static Fit read(const Record& record, const Model& model,
                  const std::function<void(const Fingerprint&)>& check_weights);
};

/// Fit::audits, from what Fit::store gave.
Audit::Counts read_audits(const Record& fit);

/// The batch size up to which a live network is replayed, and its stored form then runs.
std::int64_t largest_stored_batch(const Cost& cost);

}  // namespace laplace::detail
