#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace laplace {

/// Points to draw. Where they stand for bins, `weight` is each bin's share of the terms.
struct Curve {
  std::vector<double> x{};
  std::vector<double> y{};
  std::vector<double> weight{};
};

/// How well one predictor does. Scores and curves that the likelihood lacks are empty.
struct Scores {
  double nll = 0;                       ///< Mean over terms.
  std::optional<double> accuracy{};     ///< Classes.
  std::optional<double> ece{};          ///< Classes: expected calibration error, in 15 equal bins of confidence.
  std::optional<double> brier{};        ///< Classes: summed over classes, mean over terms.
  std::optional<double> rmse{};         ///< Regression.
  std::optional<double> coverage_95{};  ///< Regression: the share of targets in the central 95% interval.
  /// With unfamiliar data: how well entropy, or variance in regression, tells its examples from the familiar ones.
  std::optional<double> auroc{};

  Curve reliability{};            ///< Classes: accuracy against mean confidence, in the bins of `ece`.
  Curve confidence{};             ///< Classes: the share of terms against the middle of those bins.
  Curve unfamiliar_confidence{};  ///< The same for the unfamiliar data.
  Curve error_by_coverage{};      ///< Error rate, or RMSE, against the share of the most certain terms that is kept.
  Curve coverage_by_level{};      ///< Regression: the share of targets in a central interval against its level.
  Curve error_by_deviation{};     ///< Regression: RMSE against the predicted deviation, in bins of equal weight.
};

/// The plain network beside the posterior, on the same data.
struct Evaluation {
  std::int64_t n_data = 0;  ///< Labelled rows.
  Scores network{};         ///< In regression, its variance is its mean squared error on the training data.
  Scores laplace{};
  bool posterior_is_worse = false;  ///< By NLL, and by more than a thousandth of it.
  std::string verdict{};            ///< Says which is better in plain words, and what to try if it is the network.
  Curve evidence_by_prior{};        ///< Log evidence against Summary::prior_precision, scaled up and down.
  Curve spectrum{};                 ///< The eigenvalues of the data's part of the precision against their rank.
};

}  // namespace laplace
