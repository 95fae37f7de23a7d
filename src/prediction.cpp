#include <laplace/prediction.h>

#include <numbers>

#include "api/predicted.h"
#include "core/text.h"
#include "predictive/links.h"

namespace laplace {
namespace {

using detail::Predicted;
using detail::Tensor;

Tensor as_output(const Predicted& fields, const Tensor& values) {
  return fields.form.from_terms(values, fields.shape);
}

/// For values that describe a term's classes together, or each independent logit alone.
Tensor as_terms(const Predicted& fields, const Tensor& values) {
  return detail::has_independent_labels(fields.likelihood) ? as_output(fields, values)
                                                           : values.reshape(fields.form.term_shape(fields.shape));
}

Tensor present(const Tensor& field, std::string_view name, std::string_view remedy) {
  if (!field.defined()) {
    detail::fail(ErrorCode::invalid_argument, "this prediction has no {}; {}", name, remedy);
  }
  return field;
}

Tensor term_probs(const Predicted& fields) {
  return detail::probabilities(
      fields.likelihood,
      present(fields.logits, "classes",
              detail::is_on_pairs(fields.likelihood) ? "give pairs of items, [N, 2, ...], or use mean and variance"
                                                     : "in regression, use mean and total_variance"));
}

}  // namespace

at::Tensor Prediction::mean() const {
  return as_output(*fields_, fields_->mean);
}

at::Tensor Prediction::variance() const {
  return as_output(*fields_, fields_->variance);
}

at::Tensor Prediction::covariance() const {
  auto shape = fields_->form.term_shape(fields_->shape);
  shape.insert(shape.end(), 2, fields_->form.classes);
  return present(fields_->covariance, "covariance", "set PredictOptions::covariance").reshape(shape);
}

at::Tensor Prediction::probs() const {
  return as_output(*fields_, term_probs(*fields_));
}

at::Tensor Prediction::predicted_class() const {
  const auto probs = term_probs(*fields_);
  return as_terms(*fields_,
                  detail::has_independent_labels(fields_->likelihood) ? (probs > 0.5).to(at::kLong) : probs.argmax(2));
}

at::Tensor Prediction::confidence() const {
  return as_terms(*fields_, detail::confidence_of(fields_->likelihood, term_probs(*fields_)));
}

at::Tensor Prediction::entropy() const {
  return as_terms(*fields_, detail::entropy_of(fields_->likelihood, term_probs(*fields_)));
}

at::Tensor Prediction::mutual_information() const {
  return as_terms(*fields_, present(fields_->mutual_information, "mutual information",
                                    "for classes, set PredictOptions::mutual_information"));
}

at::Tensor Prediction::total_variance() const {
  return as_output(*fields_, fields_->variance + present(fields_->noise_variance, "noise",
                                                         "only a regression has it; use probs or variance"));
}

std::pair<at::Tensor, at::Tensor> Prediction::interval(double level) const {
  if (!(level > 0 && level < 1)) {
    detail::fail(ErrorCode::invalid_argument, "the interval's level is {}; give one between 0 and 1, such as 0.95",
                 level);
  }
  const auto deviations = std::numbers::sqrt2 * at::full({}, level, at::kDouble).erfinv_().item<double>();
  const auto reach = total_variance().sqrt() * deviations;
  return {mean() - reach, mean() + reach};
}

}  // namespace laplace
