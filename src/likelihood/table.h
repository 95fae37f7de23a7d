#pragma once

#include <laplace/options.h>

#include <cstdint>
#include <string_view>

namespace laplace::detail {

struct Loss;

/// One row of the table of likelihoods in table.cpp. Fitting, tuning and prediction read these properties to decide how
/// to treat a likelihood.
struct LikelihoodKind {
  /// What an output vector holds: the logits of one softmax, a logit for each independent label, or real values. This
  /// decides which links and scores apply, and what held-out tuning adjusts.
  enum class Output : std::uint8_t { one_class, independent_labels, numbers };

  Likelihood likelihood;
  const Loss* loss;
  Output output;
  bool has_noise = false;  ///< The loss is divided by a noise variance σ², which is tuned.
  bool on_pairs = false;   ///< An example is a pair of items, whose two scores act as the logits of two classes.
  std::string_view usual_structure = "kron";  ///< The structure to use when the options name none.
};

/// Looks up the likelihood's row. Throws invalid_argument for a value that is not an enumerator of Likelihood.
const LikelihoodKind& kind_of(Likelihood likelihood);

inline bool has_one_class(Likelihood likelihood) {
  return kind_of(likelihood).output == LikelihoodKind::Output::one_class;
}
inline bool has_independent_labels(Likelihood likelihood) {
  return kind_of(likelihood).output == LikelihoodKind::Output::independent_labels;
}
/// Whether the network's own outputs are logits, of a softmax or of sigmoids. False for regression and for rewards.
inline bool has_classes(Likelihood likelihood) {
  return kind_of(likelihood).output != LikelihoodKind::Output::numbers;
}
inline bool has_noise(Likelihood likelihood) {
  return kind_of(likelihood).has_noise;
}
inline bool is_on_pairs(Likelihood likelihood) {
  return kind_of(likelihood).on_pairs;
}

/// The likelihood by which labelled examples are scored: classification for pairs, whose label says which item won, and
/// otherwise `likelihood` itself.
inline Likelihood term_likelihood(Likelihood likelihood) {
  return is_on_pairs(likelihood) ? Likelihood::classification : likelihood;
}

}  // namespace laplace::detail
