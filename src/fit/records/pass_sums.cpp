#include "fit/records/pass_sums.h"

#include <utility>

#include "likelihood/table.h"

namespace laplace::detail {

void PassSums::add(PassSums other) {
  rows += other.rows;
  totals.add(other.totals.on_host());
  if (other.beyond_probabilities) {
    beyond_probabilities = *other.beyond_probabilities || beyond_probabilities.value_or(false);
  }
  if (other.curvature) {
    curvature->take_from(*other.curvature);
  }
}

Record PassSums::take_stored() {
  Record stored;
  stored.put("rows", at::full({}, static_cast<double>(std::exchange(rows, 0)), at::kDouble));
  stored.put_part("totals", std::exchange(totals, {}).store());
  if (const auto beyond = std::exchange(beyond_probabilities, std::nullopt)) {
    stored.put("beyond_probabilities", at::full({}, *beyond ? 1 : 0, at::kDouble));
  }
  if (curvature) {
    stored.put_part("curvature", curvature->take_stored());
  }
  return stored;
}

void PassSums::add_stored(const Record& stored, Likelihood likelihood, std::int64_t classes) {
  PassSums other{.rows = static_cast<std::int64_t>(stored.tensor("rows", {}, 1, 1e18).item<double>()),
                 .totals = Totals::read(stored.part("totals"), scored_as(likelihood), classes)};
  if (stored.has("beyond_probabilities")) {
    other.beyond_probabilities = stored.tensor("beyond_probabilities", {}).item<double>() != 0;
  }
  add(std::move(other));
  if (curvature) {
    curvature->add_stored(stored.part("curvature"));
  }
}

Record widened(const Record& stored) {
  return stored.with_each([](const Tensor& values) { return values.to(at::kCPU, at::kDouble); });
}

}  // namespace laplace::detail
