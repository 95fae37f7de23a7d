#include <gmock/gmock.h>

#include <barrier>
#include <thread>

#include "support/expect.h"
#include "support/reference.h"
#include "support/scratch.h"
#include "support/second_device.h"

// One fit from several parts: updates, shards, checkpoints and teams.
namespace laplace::test {
namespace {

Data shard_of(const Case& c, std::int64_t index, std::int64_t count, const std::string& checksum = "") {
  const auto first = index * c.y.size(0) / count;
  const auto end = (index + 1) * c.y.size(0) / count;
  const Batch batch{.inputs = c.x[0].slice(0, first, end), .targets = c.y.slice(0, first, end)};
  return {[batch](const Data::Visitor& visit) { visit(batch); },
          {.first_row = first, .shard = {.index = index, .count = count}, .checksum = checksum}};
}

testing::AssertionResult is_same_fit(const Case& c, const Laplace& found, const Laplace& wanted,
                                     double tolerance = 1e-8) {
  const auto facts = [](const Summary& summary) {
    return torch::tensor({static_cast<double>(summary.n_data), summary.prior_precision, summary.sigma_noise,
                          summary.log_marginal_likelihood},
                         torch::kDouble);
  };
  const auto result = is_close(facts(found.summary()), facts(wanted.summary()), tolerance);
  return result ? is_close(found.predict(c.x_test).variance(), wanted.predict(c.x_test).variance(), tolerance) : result;
}

struct Way {
  std::string name;
  Options options;
};

std::vector<Way> one_pass_ways() {
  const auto all = Weights::all();
  return {
      {.name = "default", .options = {}},
      {.name = "kron", .options = {.weights = all, .prior = PriorKind::layerwise}},
      {.name = "diag", .options = {.weights = all, .structure = Structure::diag(), .curvature = Curvature::ef}},
      {.name = "full", .options = {.structure = Structure::full(), .curvature = Curvature::hessian}},
      {.name = "fast", .options = {.weights = all, .seed = 3, .fast = true}},
      {.name = "mc", .options = {.weights = all, .curvature = Curvature::fisher_mc, .seed = 3}},
      {.name = "hessian",
       .options = {.weights = Weights::random(20), .structure = Structure::full(), .curvature = Curvature::hessian}},
      {.name = "hessian diag",
       .options = {.weights = all, .structure = Structure::diag(), .curvature = Curvature::hessian}},
      {.name = "mixed", .options = {.weights = all, .structure = Structure::kron().with("head", Structure::full())}}};
}

std::vector<Way> several_pass_ways() {
  const auto all = Weights::all();
  return {{.name = "lowrank", .options = {.weights = all, .structure = Structure::lowrank(3)}},
          {.name = "ekfac", .options = {.weights = all, .structure = Structure::ekfac()}},
          {.name = "sampled", .options = {.weights = all, .structure = Structure::sampled(8)}},
          {.name = "lowrank",
           .options = {.weights = all, .structure = Structure::kron().with("head", Structure::lowrank(3))}},
          {.name = "each output",
           .options = {.weights = Weights::largest_variance(9),
                       .structure = Structure::full(),
                       .noise = Noise::per_output}},
          {.name = "gp", .options = {.weights = all, .structure = Structure::gp(5), .noise = Noise::per_output}}};
}

std::vector<Way> all_ways() {
  auto ways = one_pass_ways();
  std::ranges::copy(several_pass_ways(), std::back_inserter(ways));
  for (auto& way : ways) {
    way.options.likelihood = Likelihood::regression;
  }
  return ways;
}

TEST(Parts, AnUpdateAndAMergeEachEqualOneFit) {
  const Scratch scratch;
  for (const auto& c : {named_case("se_net"), mlp(Likelihood::regression), mlp(Likelihood::binary)}) {
    for (auto [name, options] : one_pass_ways()) {
      SCOPED_TRACE(name + " " + std::string(to_string(c.likelihood)));
      options.likelihood = c.likelihood;
      const auto wanted = fitted_on(c, options);
      Laplace posterior(c.network(), options);
      for (const auto index : {0, 1, 2}) {
        posterior.fit_shard(shard_of(c, index, 3), scratch / std::to_string(index));
      }
      EXPECT_TRUE(is_same_fit(c, merge({scratch / "2", scratch / "0", scratch / "1"}), wanted));
      EXPECT_TRUE(is_same_fit(c, merge({scratch / "2", scratch / "0", scratch / "1"}, {}, second_device()), wanted));

      posterior.fit(c.x[0].slice(0, 0, 2), c.y.slice(0, 0, 2));
      posterior.update({c.x[0].slice(0, 2, 3), c.y.slice(0, 2, 3)});
      posterior.save(scratch / "archive");
      auto loaded = load(scratch / "archive", second_device());
      loaded.update({c.x[0].slice(0, 3), c.y.slice(0, 3)});
      EXPECT_TRUE(is_same_fit(c, loaded, wanted));
    }
  }
}

TEST(Parts, FastFitsMergeAndUpdateWithFactorsOfEveryForm) {
  const Scratch scratch;
  for (const auto& [c, weights] : {std::pair(wide_network(), Weights::all()),
                                   std::pair(language_model(2100, /*is_tied=*/true), Weights::last_layer())}) {
    const Options options{.weights = weights, .class_axis = -1, .fast = true};
    const auto wanted = fitted_on(c, options);
    Laplace posterior(c.network(), options);
    for (const auto index : {0, 1}) {
      posterior.fit_shard(shard_of(c, index, 2), scratch / std::to_string(index));
    }
    EXPECT_TRUE(is_same_fit(c, merge({scratch / "1", scratch / "0"}), wanted));
    // Nine rows span so few directions that a truncated factor loses none.
    posterior.fit(c.x[0].slice(0, 0, 4), c.y.slice(0, 0, 4));
    posterior.update({c.x[0].slice(0, 4), c.y.slice(0, 4)});
    EXPECT_TRUE(is_same_fit(c, posterior, wanted, 1e-5));
  }
}

TEST(Parts, AnUpdateKeepsWhatIsNeverTuned) {
  const auto c = mlp();
  const Tuning tuning{.prior = PriorKind::layerwise, .temperature = 4, .link = Link::pairwise};
  const auto adjust = [&](Laplace& posterior) {
    posterior.set_prior({.precision = torch::ones({1}), .mean = torch::full({1}, 0.3)});
    posterior.tune(tuning);
  };
  auto wanted = fitted_on(c, {});
  adjust(wanted);
  Laplace posterior(c.network());
  posterior.fit(c.x[0].slice(0, 0, 4), c.y.slice(0, 0, 4));
  adjust(posterior);
  posterior.update({c.x[0].slice(0, 4), c.y.slice(0, 4)});
  EXPECT_TRUE(is_same_fit(c, posterior, wanted));
  EXPECT_EQ(posterior.summary().link, Link::pairwise);
}

TEST(Parts, AFailedUpdateChangesNothing) {
  const auto c = mlp();
  auto posterior = fitted_on(c, {});
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"row 0"}, [&] { posterior.update({c.x, c.y + 3}); }));
  EXPECT_TRUE(is_same_fit(c, posterior, fitted_on(c, {}), 0));
  EXPECT_TRUE(fails_with(ErrorCode::not_fitted, {}, [&] { Laplace(c.network()).update({c.x, c.y}); }));
}

TEST(Parts, SeveralPassesRefuseShardsAndUpdatesBeforeAnyWork) {
  const Scratch scratch;
  const auto c = mlp(Likelihood::regression);
  const Data unread([](const Data::Visitor&) { FAIL(); }, {});
  for (const auto& [name, options] : several_pass_ways()) {
    auto posterior = fitted_on(c, options);
    EXPECT_TRUE(
        fails_with(ErrorCode::invalid_argument, {name, "MPI"}, [&] { posterior.fit_shard(unread, scratch / "0"); }));
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {name, "kron, diag, full"}, [&] { posterior.update(unread); }));
  }
}

TEST(Parts, AMergeNamesAShardThatIsMissingRepeatedOrForeign) {
  const Scratch scratch;
  const auto c = mlp();
  const auto write = [&](const std::string& name, const Options& options, const Data& data) {
    Laplace(c.network(), options).fit_shard(data, scratch / name);
  };
  write("first", {}, shard_of(c, 0, 3));
  write("second", {}, shard_of(c, 1, 3));
  write("again", {}, shard_of(c, 1, 3));
  write("of-two", {}, shard_of(c, 1, 2));
  write("elsewhere", {}, shard_of(c, 2, 3, "other"));
  write("diagonal", {.structure = Structure::diag()}, shard_of(c, 2, 3));
  fitted_on(c, {}).save(scratch / "whole");
  c.net->parameters().front().data().add_(1e-3);
  write("retrained", {}, shard_of(c, 2, 3));
  for (const auto& [third, words] :
       std::vector<std::pair<std::string, std::string>>{{"again", "1/3 is repeated"},
                                                        {"of-two", "number of shards"},
                                                        {"elsewhere", "other data"},
                                                        {"diagonal", "choice of structure"},
                                                        {"retrained", "another network"},
                                                        {"whole", "not a shard"}}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {third, words},
                           [&, path = scratch / third] { merge({scratch / "first", scratch / "second", path}); }));
  }
  EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {"missing: 0/3, 2/3"}, [&] { merge({scratch / "second"}); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {"shard 1/3", "merge"}, [&] { load(scratch / "second"); }));
}

/// Cancels the fit once this many rounds have brought rows that a checkpoint lacks. Returns whether it ended first.
bool fit_for_rounds(Laplace& posterior, const Data& data, const std::filesystem::path& path, std::int64_t rounds,
                    std::int64_t batch) {
  auto written = std::filesystem::exists(path) ? read_file(path) : "";
  const auto count_writes = [&] {
    if (auto now = std::filesystem::exists(path) ? read_file(path) : ""; now != written) {
      written = std::move(now);
      --rounds;
    }
    return rounds <= 0;
  };
  posterior.set_execution(
      {.batch_size = batch, .cancelled = count_writes, .checkpoint = Checkpoint{.path = path, .seconds = 0}});
  try {
    posterior.fit(data);
    posterior.set_execution({});
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::cancelled) {
      throw;
    }
    return false;
  }
}

TEST(Parts, AFitThatIsStoppedAgainAndAgainEndsWithTheSameResult) {
  const auto c = mlp(Likelihood::regression);
  for (const auto& [name, options] : all_ways()) {
    SCOPED_TRACE(name);
    const Scratch scratch;
    Laplace posterior(c.network(), options);
    int stops = 0;
    while (!fit_for_rounds(posterior, {c.x, c.y}, scratch / "checkpoint", 1 + (stops % 2), 2 + (stops % 3))) {
      ASSERT_LT(++stops, 500);
    }
    EXPECT_GE(stops, 2);
    EXPECT_TRUE(is_same_fit(c, posterior, fitted_on(c, options), 1e-6));
  }
}

TEST(Parts, ACancelledFitWritesItsCheckpointAndAnotherFitRefusesIt) {
  const Scratch scratch;
  const auto c = mlp();
  const auto path = scratch / "checkpoint";
  std::int64_t done = 0;
  const Execution stopping{.batch_size = 2,
                           .on_progress = [&](const Progress& progress) { done = progress.rows_done; },
                           .cancelled = [&] { return done >= 4; },
                           .checkpoint = Checkpoint{.path = path}};
  EXPECT_TRUE(fails_with(ErrorCode::cancelled, {}, [&] { fitted_on(c, {.execution = stopping}); }));
  const auto bytes = read_file(path);
  const Execution resuming{.checkpoint = Checkpoint{.path = path, .seconds = 0}};
  const auto refuses = [&](const std::string& words, Options options, const Data& data) {
    options.execution = resuming;
    options.class_axis = c.class_axis;
    return fails_with(ErrorCode::invalid_file, {path.string(), words},
                      [&] { Laplace(c.network(), options).fit(data); });
  };
  auto changed = c.x[0].clone();
  changed[3][0] += 1e-9;
  EXPECT_TRUE(refuses("other data", {}, {changed, c.y}));
  EXPECT_TRUE(refuses("other data", {}, {c.x[0].flip(0), c.y.flip(0)}));
  EXPECT_TRUE(refuses("other data", {}, {c.x[0].slice(0, 0, 3), c.y.slice(0, 0, 3)}));
  EXPECT_TRUE(refuses("other data", {}, shard_of(c, 0, 1, "other")));
  EXPECT_TRUE(refuses("choice of seed", {.seed = 1}, {c.x, c.y}));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {"unfinished"}, [&] { load(path); }));
  EXPECT_EQ(read_file(path), bytes);

  // Rows that the checkpoint has are not run again.
  auto counted = c;
  std::int64_t most_rows = 0;
  counted.forward = [&](const Tensors& in) {
    most_rows = in[0].equal(c.x[0].slice(0, 4)) ? in[0].size(0) : most_rows;
    return c.forward(in);
  };
  EXPECT_TRUE(is_same_fit(c, fitted_on(counted, {.execution = resuming}), fitted_on(c, {})));
  EXPECT_EQ(most_rows, 5);

  fitted_on(c, {}).save(path);
  EXPECT_TRUE(refuses("no checkpoint", {}, {c.x, c.y}));
}

/// Threads that stand in for processes.
class ThreadTeam {
 public:
  explicit ThreadTeam(std::int64_t size) : meeting_(size), values_(size) {}

  Team member(std::int64_t rank) {
    const auto sum = [this, rank](std::span<double> values) {
      values_[rank].assign(values.begin(), values.end());
      meeting_.arrive_and_wait();
      std::ranges::fill(values, 0);
      for (const auto& own : values_) {
        std::ranges::transform(values, own, values.begin(), std::plus());
      }
      meeting_.arrive_and_wait();
    };
    const auto broadcast = [this, rank](std::string& bytes) {
      if (rank == 0) {
        bytes_ = bytes;
      }
      meeting_.arrive_and_wait();
      bytes = bytes_;
      meeting_.arrive_and_wait();
    };
    return {.sum = sum, .broadcast = broadcast};
  }

 private:
  std::barrier<> meeting_;
  std::vector<std::vector<double>> values_;
  std::string bytes_;
};

TEST(Parts, EachMemberOfATeamGetsTheFitOfAllTheRows) {
  const auto c = mlp(Likelihood::regression);
  for (const auto& way : all_ways()) {
    SCOPED_TRACE(way.name);
    ThreadTeam team(3);
    std::vector<Laplace> members;
    for (const auto rank : {0, 1, 2}) {
      members.emplace_back(c.network(), way.options).set_execution({.team = team.member(rank)});
    }
    if (way.name == "gp") {
      EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"gp", "one"}, [&] { members[0].fit(shard_of(c, 0, 3)); }));
      continue;
    }
    {
      std::vector<std::jthread> threads;
      for (const auto rank : {0, 1, 2}) {
        threads.emplace_back([&, rank] { members[rank].fit(shard_of(c, rank, 3)); });
      }
    }
    const auto wanted = fitted_on(c, way.options);
    for (const auto& member : members) {
      EXPECT_TRUE(is_same_fit(c, member, wanted, 1e-6));
    }
  }
}

}  // namespace
}  // namespace laplace::test
