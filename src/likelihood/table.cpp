#include "likelihood/table.h"

#include <algorithm>
#include <array>

#include "core/text.h"
#include "likelihood/binary_cross_entropy.h"
#include "likelihood/cross_entropy.h"
#include "likelihood/squared_error.h"

namespace laplace::detail {

const LikelihoodKind& kind_of(Likelihood likelihood) {
  using enum LikelihoodKind::Output;
  static constexpr auto kinds = std::to_array<LikelihoodKind>({
      {.likelihood = Likelihood::classification, .loss = &cross_entropy, .output = one_class},
      {.likelihood = Likelihood::regression, .loss = &squared_error, .output = numbers, .has_noise = true},
      {.likelihood = Likelihood::binary, .loss = &binary_cross_entropy, .output = independent_labels},
      {.likelihood = Likelihood::reward,
       .loss = &cross_entropy,
       .output = numbers,
       .on_pairs = true,
       .usual_structure = "full"},
  });
  const auto* found = std::ranges::find(kinds, likelihood, &LikelihoodKind::likelihood);
  if (found == kinds.end()) {
    fail(ErrorCode::invalid_argument, "{} is not a value of Likelihood", static_cast<int>(likelihood));
  }
  return *found;
}

}  // namespace laplace::detail
