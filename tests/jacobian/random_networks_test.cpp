#include "random_networks.h"

#include <cstdlib>

#include "support/expect.h"
#include "support/reference.h"
#include "support/scratch.h"

namespace laplace::test {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : std::stoull(value);
}

Laplace fitted_in_batches(const Case& c, const Weights& weights, const Structure& structure, std::int64_t batch_size) {
  auto posterior = fitted_on(c, {.weights = weights,
                                 .structure = structure,
                                 .prior_precision = 2,
                                 .sigma_noise = 1.5,
                                 .execution = {.batch_size = batch_size}});
  // An audit that fails hides a mistake in the fast paths behind the exact one.
  EXPECT_EQ(messages_of(posterior).find("audit"), std::string::npos) << messages_of(posterior);
  return posterior;
}

void expect_exact(std::uint64_t seed) {
  const auto [c, steps, length] = random_network(seed);
  SCOPED_TRACE("seed " + std::to_string(seed) + ": " + steps);
  Reference all(c, places_of(c));
  all.prior = torch::full({}, 2.0, torch::kDouble);
  all.sigma = 1.5;
  const auto rows = c.y.size(0);
  const auto awkward = std::max<std::int64_t>(2, length);
  const auto whole = fitted_in_batches(c, Weights::all(), Structure::full(), rows);
  EXPECT_TRUE(agrees(whole, all, 1e-7));

  auto diagonal = all;
  diagonal.reduce(Structure::diag());
  EXPECT_TRUE(agrees(fitted_in_batches(c, Weights::all(), Structure::diag(), awkward), diagonal, 1e-7));

  auto last = all;
  last.places = places_of(c, "head.");
  last.curvature = all.curvature.index_select(0, last.places).index_select(1, last.places);
  EXPECT_TRUE(agrees(fitted_in_batches(c, Weights::last_layer(), Structure::full(), 4), last, 1e-7));

  // Kronecker factors depend on neither the batches nor the order of the rows.
  auto reversed = c;
  reversed.x = {c.x[0].flip(0), c.x[1].flip(0)};
  reversed.y = c.y.flip(0);
  EXPECT_TRUE(is_close(precision_of(fitted_in_batches(c, Weights::all(), Structure::kron(), awkward)),
                       precision_of(fitted_in_batches(reversed, Weights::all(), Structure::kron(), 1)), 1e-7));

  if (messages_of(whole).find("cannot be saved") == std::string::npos && seed % 4 == 0) {
    const Scratch scratch;
    whole.save(scratch / "archive");
    EXPECT_TRUE(agrees(load(scratch / "archive"), all, 1e-7));
  }
}

// `make random-networks` sets the two variables.
TEST(RandomNetworks, AgreeWithTheDenseReferenceInBatchesOfEverySize) {
  const auto first = setting("LAPLACE_FIRST_NETWORK", 0);
  for (auto seed = first; seed < first + setting("LAPLACE_NETWORKS", 60); ++seed) {
    try {
      expect_exact(seed);
    } catch (const std::exception& error) {
      ADD_FAILURE() << "seed " << seed << ": " << random_network(seed).steps << ": " << error.what();
    }
  }
}

}  // namespace
}  // namespace laplace::test
