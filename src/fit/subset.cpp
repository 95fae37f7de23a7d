#include "fit/subset.h"

#include <algorithm>
#include <set>

#include "core/batch.h"
#include "core/ops.h"
#include "core/random.h"
#include "pass/row_queue.h"

namespace laplace::detail {

Data random_subset(const Data& data, std::int64_t rows, std::int64_t count, std::uint64_t seed) {
  count = std::min(count, rows);
  // Floyd's algorithm: one draw for each row that is kept.
  std::set<std::int64_t> kept;
  auto last = rows - count;
  for (const auto draw : to_vector<double>(Random{.seed = seed, .stream = Stream::subset}.uniform(0, 1, count))) {
    if (!kept.insert(static_cast<std::int64_t>(draw * static_cast<double>(last + 1))).second) {
      kept.insert(last);
    }
    ++last;
  }
  auto description = data.description();
  description.rows = count;
  const auto read = [&data, kept](const Data::Visitor& visit) {
    std::int64_t first = 0;
    data.for_each([&](const Batch& batch) {
      const auto end = first + count_rows(batch);
      if (const Shape own(kept.lower_bound(first), kept.lower_bound(end)); !own.empty()) {
        const auto places = at::tensor(own) - first;
        visit(with_each(batch, [&](const Tensor& x) { return x.index_select(0, places.to(x.device())); }));
      }
      first = end;
    });
  };
  return {read, description};
}

}  // namespace laplace::detail
