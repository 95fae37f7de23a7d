#include "posterior/estimator.h"

namespace laplace::detail {

void Estimator::add_batch(const FitBatch& batch) {
  if (const auto head = batch.takes_head ? batch.linearization.head() : std::nullopt) {
    batch.has_added = true;
    add_head(*head, batch.root);
    return;
  }
  batch.linearization.pull_back(batch.root, [&](const Jacobian& jacobian) {
    batch.has_added = true;
    add(jacobian);
  });
}

}  // namespace laplace::detail
