#pragma once

#include <laplace/export.h>
#include <laplace/options.h>

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

namespace laplace {

/// How one parameter was treated.
struct ParameterSummary {
  std::string name{};
  std::vector<std::int64_t> shape{};
  std::int64_t chosen = 0;  ///< How many of its weights have a posterior.
  /// Where its derivatives come from: "linear", "convolution", "embedding", "elementwise", "recurrent", "dense" (plain
  /// autograd), several of these joined by "+", "unused" or "not chosen".
  std::string path{};
  std::string structure{};                  ///< A Structure::name(); empty if it is not chosen.
  std::optional<double> prior_precision{};  ///< The geometric mean, if it differs from weight to weight.
};

/// One input of the network.
struct InputSummary {
  std::string name{};
  std::string dtype{};
  std::vector<std::int64_t> shape{};  ///< Of one example; -1 marks an axis of any size.
};

/// What was asked for, what was fitted, and what the user should know about it.
struct Summary {
  std::int64_t format_version = 0;  ///< Of the file that this was loaded from, or that save would write.
  Likelihood likelihood = Likelihood::classification;
  std::string weights{};            ///< "last-layer", "all", "matching" or "subnetwork".
  std::string structure{};          ///< Structure::name(), or "mixed" if groups of parameters have their own.
  std::int64_t structure_size = 0;  ///< Structure::size().
  Curvature curvature = Curvature::ggn;
  Link link = Link::probit;

  std::int64_t n_data = 0;      ///< Rows seen.
  std::int64_t n_weights = 0;   ///< Weights with a posterior.
  std::int64_t n_outputs = 0;   ///< C, the length of one output vector.
  std::int64_t class_axis = 0;  ///< Where those lie in the output; 0 if it has one value for each example.

  std::string prior{};                           ///< "scalar", "layerwise" or "per-weight".
  double prior_precision = 0;                    ///< The geometric mean over the weights, if the prior is not scalar.
  double sigma_noise = 1;                        ///< The geometric mean over the outputs, if each has its own.
  std::vector<double> sigma_noise_per_output{};  ///< Empty unless each has its own.
  double temperature = 1;
  double exponent = 1;     ///< Probabilities are raised to this power and renormalised. Held-out tuning sets it.
  std::string tuned_by{};  ///< "evidence", "validation" or "none".
  double log_marginal_likelihood = 0;

  std::vector<InputSummary> inputs{};
  std::vector<std::string> feature_names{};  ///< These three are from Data::Description.
  std::vector<std::string> target_names{};
  std::vector<std::string> class_names{};
  std::vector<ParameterSummary> parameters{};
  std::vector<Message> messages{};

  bool has_classes = false;  ///< Prediction::probs applies to single examples. For rewards it applies only to pairs.
  bool has_noise = false;    ///< Prediction::total_variance and the noise levels above apply.

  bool fast = false;  ///< Options::fast.
  /// `structure` as it came out, in words, such as "kron (a truncated factor in 3 layers)".
  std::string structure_used{};
  /// What was approximated beyond the structure itself, one sentence for each thing.
  std::vector<std::string> approximations{};

  std::int64_t batches = 0;  ///< That the fit ran, over all its passes. 0 for an archive from before audits.
  /// Those of them in which one row's output and a random projection of its Jacobian were held against plain autograd.
  std::int64_t audited_batches = 0;
};

/// Writes the summary as a table for people.
LAPLACE_API std::ostream& operator<<(std::ostream& stream, const Summary& summary);

/// Whether this host reproduces the predictions that were stored with an archive.
struct Verification {
  bool passed = false;        ///< Both errors are within the tolerance.
  double mean_error = 0;      ///< Relative.
  double variance_error = 0;  ///< Relative.
  double tolerance = 0;
};

}  // namespace laplace
