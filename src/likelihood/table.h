#pragma once

#include <laplace/options.h>

#include <cstdint>
#include <string_view>

namespace laplace::detail {

struct Loss;

/// All that the rest of the library knows of a likelihood.
struct LikelihoodKind {
  /// What the network's output stands for. It settles the links, the scores and what held-out data tunes.
  enum class Output : std::uint8_t { one_class, independent_labels, numbers };

  Likelihood likelihood;
  const Loss* loss;
  Output output;
  bool has_noise = false;  ///< The loss is divided by σ², which is tuned.
  bool on_pairs = false;   ///< An example is two items, whose two scores are the logits of two classes.
  std::string_view usual_structure = "kron";
};

/// Throws invalid_argument for a value that is no enumerator.
const LikelihoodKind& kind_of(Likelihood likelihood);

inline bool has_one_class(Likelihood likelihood) {
  return kind_of(likelihood).output == LikelihoodKind::Output::one_class;
}
inline bool has_independent_labels(Likelihood likelihood) {
  return kind_of(likelihood).output == LikelihoodKind::Output::independent_labels;
}
/// Whether the network's own outputs are logits.
inline bool has_classes(Likelihood likelihood) {
  return kind_of(likelihood).output != LikelihoodKind::Output::numbers;
}
inline bool has_noise(Likelihood likelihood) {
  return kind_of(likelihood).has_noise;
}
inline bool is_on_pairs(Likelihood likelihood) {
  return kind_of(likelihood).on_pairs;
}

/// That of the terms of labelled data.
inline Likelihood term_likelihood(Likelihood likelihood) {
  return is_on_pairs(likelihood) ? Likelihood::classification : likelihood;
}

}  // namespace laplace::detail
