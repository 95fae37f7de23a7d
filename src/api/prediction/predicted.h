#pragma once

#include <laplace/options.h>

#include <string>
#include <string_view>
#include <vector>

#include "jacobian/forward/runner.h"

namespace laplace::detail {

/// What a Prediction shows. Tensors are [N, terms, C], and undefined where they do not apply or were not asked for.
struct Predicted {
  Likelihood likelihood = Likelihood::classification;
  OutputForm form{};
  Shape shape{};                      ///< Of the network's output.
  std::vector<std::string> fields{};  ///< PredictOptions::fields.
  Tensor mean{};
  Tensor variance{};
  Tensor covariance{};          ///< [N, terms, C, C].
  Tensor logits{};              ///< Of the predictive distribution.
  Tensor mutual_information{};  ///< [N, terms, 1] for one class among many.
  Tensor noise_variance{};      ///< [1] or [C].

  // Under PredictOptions::top these take the place of `mean`, `variance` and `logits`.
  Tensor top_class{};  ///< [N, terms, K], as are the next three.
  Tensor top_probs{};
  Tensor top_mean{};
  Tensor top_variance{};
  Tensor entropy{};  ///< [N, terms, 1].

  /// Keeps the `count` likeliest classes of each term, and frees the rest.
  void keep_top(std::int64_t count);
};

/// Whether the field is among `fields`, where none stand for all.
bool is_wanted(const std::vector<std::string>& fields, std::string_view name);

/// The same options, with whatever a named field needs switched on, and what none needs switched off.
/// Throws invalid_argument for a field or a number of classes that this prediction cannot have.
PredictOptions with_fields_settled(PredictOptions options, Likelihood likelihood, std::int64_t classes);

/// One prediction with the rows of all.
Predicted join_predictions(const std::vector<Predicted>& parts);

}  // namespace laplace::detail
