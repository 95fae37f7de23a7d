#include "posterior/directions.h"

#include <cfloat>

#include "linalg/linalg.h"

namespace laplace::detail {

Tensor new_directions(Tensor rows, const Tensor& basis) {
  rows = rows / rows.norm(2, 1, /*keepdim=*/true).clamp_min(DBL_MIN);
  for (int round = 0; round < 2 && rows.size(0) > 0; ++round) {
    rows = rows - linalg::matmul(linalg::matmul(rows, basis.t()), basis);
    const bool is_tall = rows.size(0) > rows.size(1);
    const auto [values, vectors] =
        linalg::eigh(is_tall ? linalg::matmul(rows.t(), rows) : linalg::matmul(rows, rows.t()));
    const auto weak = (values < 1e-10).sum().item<std::int64_t>();
    const auto strong = vectors.slice(1, weak);
    rows = is_tall ? strong.t() : linalg::matmul((strong * values.slice(0, weak).rsqrt()).t(), rows);
  }
  return rows;
}

}  // namespace laplace::detail
