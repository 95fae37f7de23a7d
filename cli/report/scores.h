#pragma once

#include <fmt/format.h>
#include <laplace/evaluation.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace laplace::cli {

/// One row of the table of scores that `laplace evaluate` shows: a score of the network alone and with the posterior.
struct ScoreRow {
  std::string_view key;  ///< The member's name in Scores.
  std::string_view title;
  std::string_view better;  ///< Which values are better, such as "lower".
  std::optional<double> network;
  std::optional<double> laplace;
};

/// The rows for the scores that `evaluation` has, in the order to show them.
inline std::vector<ScoreRow> score_rows(const Evaluation& evaluation) {
  const auto& plain = evaluation.network;
  const auto& ours = evaluation.laplace;
  std::vector<ScoreRow> rows{
      {"nll", "Negative log likelihood", "lower", plain.nll, ours.nll},
      {"accuracy", "Accuracy", "higher", plain.accuracy, ours.accuracy},
      {"ece", "Calibration error", "lower", plain.ece, ours.ece},
      {"brier", "Brier score", "lower", plain.brier, ours.brier},
      {"rmse", "Root mean squared error", "lower", plain.rmse, ours.rmse},
      {"coverage_95", "Coverage of the 95% interval", "near 0.95", plain.coverage_95, ours.coverage_95},
      {"auroc", "AUROC on unfamiliar inputs", "higher", plain.auroc, ours.auroc}};
  std::erase_if(rows, [](const ScoreRow& row) { return !row.network && !row.laplace; });
  return rows;
}

/// A score to four significant digits, or "-" if it is absent.
inline std::string score_text(std::optional<double> score) {
  return score ? fmt::format("{:#.4g}", *score) : "-";
}

}  // namespace laplace::cli
