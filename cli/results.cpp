#include "results.h"

#include <algorithm>
#include <span>

#include "outputs.h"
#include "refuse.h"

namespace laplace::cli {

Results::Results(const Arguments& arguments, const Summary& summary, bool are_pairs)
    : has_classes_(summary.has_classes || are_pairs),
      has_noise_(summary.has_noise),
      outputs_(are_pairs ? 2 : summary.n_outputs),
      level_(arguments.interval_level()),
      classes_(arguments.classes.empty() ? summary.class_names : arguments.classes),
      is_table_(names_a_table(arguments.out)) {
  const bool is_reward = summary.likelihood == Likelihood::reward;
  if (!has_classes_ && (arguments.mutual_information || !arguments.classes.empty())) {
    refuse("'{}' holds {} no classes or mutual information", arguments.archive,
           is_reward ? "a reward model, whose single items have" : "a regression, which has");
  }
  if (!has_noise_ && arguments.interval) {
    refuse("--interval is for a regression, and '{}' holds a {}", arguments.archive,
           is_reward ? "reward model" : "classifier");
  }
  const auto named = std::ssize(arguments.classes);
  const bool names_both_sides = has_classes_ && outputs_ == 1 && named == 2;
  if (named > 0 && named != outputs_ && !names_both_sides) {
    refuse("--classes has {} names, but the network has {} outputs", named, outputs_);
  }
  const auto& names = std::ssize(classes_) == outputs_ ? classes_ : summary.target_names;
  if (outputs_ > 1 && std::ssize(names) == outputs_) {
    labels_ = names;
  }
}

std::vector<Field> Results::of(const Prediction& prediction, const PredictOptions& options) const {
  std::vector<Field> fields;
  const auto add = [&](std::string name, at::Tensor values) {
    const bool per_output = values.sizes() == prediction.mean().sizes() && values.dim() == 2;
    fields.push_back({.name = std::move(name),
                      .values = std::move(values),
                      .labels = per_output ? labels_ : std::vector<std::string>()});
  };
  if (has_classes_) {
    add("class", prediction.predicted_class());
    name_classes(fields.back());
    add("confidence", prediction.confidence());
    add("entropy", prediction.entropy());
    if (options.mutual_information) {
      add("mutual_information", prediction.mutual_information());
    }
    add("probs", prediction.probs());
  }
  add("mean", prediction.mean());
  add("variance", prediction.variance());
  if (has_noise_) {
    const auto [lower, upper] = prediction.interval(level_);
    add("total_variance", prediction.total_variance());
    add("lower", lower);
    add("upper", upper);
  }
  if (options.covariance) {
    add("covariance", prediction.covariance());
  }
  return fields;
}

void Results::name_classes(Field& field) const {
  const auto choices = std::max<std::int64_t>(2, outputs_);  // one logit has two sides
  if (std::ssize(classes_) != choices || field.values.numel() != field.values.size(0)) {
    return;
  }
  field.labels = classes_;  // So that merge makes no table of tensors that lack these names.
  if (is_table_) {
    const auto numbers = std::exchange(field.values, {}).to(at::kCPU, at::kLong).contiguous();
    for (const auto number : std::span(numbers.const_data_ptr<std::int64_t>(), numbers.numel())) {
      field.text.push_back(classes_.at(number));
    }
  }
}

}  // namespace laplace::cli
