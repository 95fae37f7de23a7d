#include "likelihood/table.h"

#include <algorithm>
#include <array>

#include "core/text.h"
#include "likelihood/binary/binary_cross_entropy.h"
#include "likelihood/classification/cross_entropy.h"
#include "likelihood/regression/squared_error.h"
#include "likelihood/reward/item_pairs.h"

namespace laplace::detail {

const LikelihoodKind& kind_of(Likelihood likelihood) {
  using enum LikelihoodKind::Output;
  static const auto kinds = std::to_array<LikelihoodKind>({
      {.likelihood = Likelihood::classification, .loss = &cross_entropy, .output = one_class},
      {.likelihood = Likelihood::regression,
       .loss = &squared_error,
       .output = numbers,
       .has_noise = true,
       .without_classes = "in regression, use mean and total_variance"},
      {.likelihood = Likelihood::binary, .loss = &binary_cross_entropy, .output = independent_labels},
      {.likelihood = Likelihood::reward,
       .loss = &cross_entropy,
       .output = numbers,
       .usual_structure = "full",
       .examples = &item_pairs(),
       .joined_likelihood = Likelihood::classification,
       .joined_probit = Link::pairwise,
       .without_classes = "give pairs of items, [N, 2, ...], or use mean and variance"},
  });
  const auto* found = std::ranges::find(kinds, likelihood, &LikelihoodKind::likelihood);
  if (found == kinds.end()) {
    fail(ErrorCode::invalid_argument, "{} is not a value of Likelihood", static_cast<int>(likelihood));
  }
  return *found;
}

}  // namespace laplace::detail
