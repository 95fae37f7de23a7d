#include "core/parallel.h"

#include <ATen/Parallel.h>
#include <gmock/gmock.h>

#include <vector>

namespace laplace::test {
namespace {

TEST(ParallelFor, OffersOneThreadToTheOpsWithinAndLeavesTheCallersCount) {
  const auto before = at::get_num_threads();
  at::set_num_threads(2);
  std::vector<int> offered(2);
  detail::parallel_for(2, [&](std::int64_t task) { offered[task] = at::get_num_threads(); });
  EXPECT_THAT(offered, testing::ElementsAre(1, 1));
  EXPECT_EQ(at::get_num_threads(), 2);
  at::set_num_threads(before);
}

}  // namespace
}  // namespace laplace::test
