#include "support/crossing.h"

#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "serialization/archive.h"
#include "support/expect.h"
#include "support/scratch.h"
#include "support/zoo.h"

namespace laplace::test {
namespace {

using detail::Record;

constexpr auto folder_variable = "LAPLACE_TEST_ARCHIVES";

Case crossing_case() {
  return named_case("dense_net");
}

std::vector<Cell> crossing_cells() {
  auto all = cells();
  all.push_back({.name = "all_sampled", .weights = Weights::all(), .structure = Structure::sampled(8)});
  return all;
}

Laplace fitted(const Case& c, const Cell& cell) {
  Laplace posterior(
      c.network(),
      {.likelihood = c.likelihood, .weights = cell.weights, .structure = cell.structure, .prior_precision = 0.7});
  posterior.fit(c.x, c.y);
  return posterior;
}

/// Collects the results of each kind of call on `posterior`, for comparing devices. It retunes the posterior at the
/// end.
Record results_of(Laplace& posterior, const Case& c) {
  Record results;
  const auto put = [&](const std::string& name, const Tensor& values) {
    EXPECT_EQ(values.device().type(), posterior.device().type()) << name;
    results.put(name, values.cpu());
  };
  const auto prediction = posterior.predict(c.x_test, {.covariance = true});
  put("mean", prediction.mean());
  put("covariance", prediction.covariance());
  put("variance", posterior.predict(c.x_test).variance());
  put("samples", posterior.sample_outputs(c.x_test, 2, 0, Through::network));
  const bool is_sampled = posterior.summary().structure == "sampled";
  if (!is_sampled) {
    put("density", posterior.log_density(posterior.sample_weights(2)));
  }
  put("from draws", posterior.predict(c.x_test, {.weight_samples = 3}).variance());
  put("joint", posterior.joint_covariance(c.x_test));
  const auto evidence = posterior.log_marginal_likelihood();
  posterior.tune({.prior_precision = is_sampled ? std::optional(0.7) : std::nullopt});
  results.put("numbers",
              torch::tensor({evidence, posterior.summary().prior_precision, posterior.evaluate({c.x, c.y}).laplace.nll},
                            torch::kDouble)
                  .abs()
                  .log());
  put("retuned variance", posterior.predict(c.x_test).variance());
  return results;
}

void expect_results(Laplace posterior, const Case& c, const Record& wanted) {
  const auto found = results_of(posterior, c);
  for (const auto& [name, value] : wanted.values()) {
    EXPECT_TRUE(is_close(found.tensor(name), wanted.tensor(name), 1e-6)) << name;
  }
}

/// Runs the test below, with no GPU visible and no second device registered.
int run_other_process(const Scratch& scratch) {
  std::vector<std::string> variables{"CUDA_VISIBLE_DEVICES=", folder_variable + ("=" + scratch.folder().string())};
  std::vector<char*> environment{variables[0].data(), variables[1].data()};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    environment.push_back(*variable);
  }
  environment.push_back(nullptr);
  auto words = std::to_array<std::string>(
      {"/proc/self/exe", "--gtest_also_run_disabled_tests", "--gtest_filter=OtherProcess.*", "--gtest_brief=1"});
  std::array<char*, 5> arguments{words[0].data(), words[1].data(), words[2].data(), words[3].data(), nullptr};
  pid_t child = 0;
  int status = ::posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environment.data());
  if (status == 0) {
    ::waitpid(child, &status, 0);
  }
  return status;
}

TEST(OtherProcess, DISABLED_LoadsWhatItIsGiven) {
  const auto* given = std::getenv(folder_variable);  // NOLINT(concurrency-mt-unsafe)
  ASSERT_NE(given, nullptr) << "expect_cells_leave starts this test";
  const std::filesystem::path folder = given;
  const auto c = crossing_case();
  for (const auto& cell : crossing_cells()) {
    SCOPED_TRACE(cell.name);
    const auto wanted = detail::read_archive(folder / (cell.name + ".results")).record;
    EXPECT_TRUE(load(folder / (cell.name + ".whole")).verify().passed);
    expect_results(load(folder / (cell.name + ".whole")), c, wanted);
    expect_results(load_posterior(folder / (cell.name + ".posterior"), c.network()), c, wanted);
    std::filesystem::remove(folder / (cell.name + ".results"));
  }
}

}  // namespace

void expect_cells_leave(torch::Device device) {
  const Scratch scratch;
  auto c = crossing_case();
  c.net->to(device);
  c.x = {c.x[0].to(device)};
  c.y = c.y.to(device);
  for (const auto& cell : crossing_cells()) {
    auto posterior = fitted(c, cell);
    EXPECT_EQ(posterior.device().type(), device.type());
    posterior.save(scratch / (cell.name + ".whole"));
    posterior.save_posterior(scratch / (cell.name + ".posterior"));
    for (const auto* word : {"cpu", "cuda", "privateuse", "second:"}) {
      EXPECT_THAT(read_file(scratch / (cell.name + ".whole")), testing::Not(testing::HasSubstr(word)));
    }
    detail::write_archive(scratch / (cell.name + ".results"), results_of(posterior, c));
  }
  EXPECT_EQ(run_other_process(scratch), 0);
  EXPECT_FALSE(std::filesystem::exists(scratch / (crossing_cells().back().name + ".results")))
      << "the other process did not run";
}

void expect_cells_arrive(torch::Device device) {
  const Scratch scratch;
  for (const auto& cell : crossing_cells()) {
    SCOPED_TRACE(cell.name);
    const auto c = crossing_case();
    auto original = fitted(c, cell);
    original.save(scratch / "whole");
    original.save_posterior(scratch / "posterior");
    const auto wanted = results_of(original, c);

    auto moved = fitted(c, cell);
    const auto before = moved.predict(c.x_test).variance();
    c.net->to(device);
    EXPECT_EQ(moved.device().type(), device.type());
    EXPECT_TRUE(is_close(moved.predict(c.x_test).variance(), before, 1e-6));
    expect_results(load_posterior(scratch / "posterior", c.network()), c, wanted);
    auto loaded = load(scratch / "whole", device);
    EXPECT_EQ(loaded.device().type(), device.type());
    expect_results(std::move(loaded), c, wanted);
    moved.to(torch::kCPU);
    expect_results(std::move(moved), c, wanted);
  }
}

void expect_case_crosses(const std::string& name, torch::Device device) {
  const Scratch scratch;
  const auto c = named_case(name);
  const Cell cell{.name = name, .weights = Weights::all(), .structure = Structure::kron()};
  const auto wanted = fitted(c, cell).predict(c.x_test);
  c.net->to(device);
  const auto posterior = fitted(c, cell);
  posterior.save(scratch / "whole");
  for (const auto& found : {posterior.predict(c.x_test), load(scratch / "whole").predict(c.x_test),
                            load(scratch / "whole", device).predict(c.x_test)}) {
    EXPECT_TRUE(is_close(found.mean(), wanted.mean(), 1e-9));
    EXPECT_TRUE(is_close(found.variance(), wanted.variance(), 1e-8));
  }
}

void expect_fast_crosses(torch::Device device) {
  const Scratch scratch;
  for (const auto& [c, weights] :
       {std::pair(wide_network(), Weights::all()), std::pair(named_case("le_net"), Weights::all()),
        std::pair(language_model(5, /*is_tied=*/false), Weights::all()), std::pair(pixel_network(), Weights::all()),
        std::pair(language_model(2100, /*is_tied=*/true), Weights::last_layer())}) {
    const auto tuned = [&] {
      auto posterior = fitted_on(c, {.weights = weights, .fast = true});
      posterior.tune({c.x, c.y.roll(1, 0)});
      return posterior;
    };
    const PredictOptions options{.mutual_information = true, .top = 2};
    const auto wanted = tuned().predict(c.x_test, options);
    c.net->to(device);
    const auto posterior = tuned();
    posterior.save(scratch / "whole");
    for (const auto& found :
         {posterior.predict(c.x_test, options), load(scratch / "whole").predict(c.x_test, options)}) {
      for (const auto field : {&Prediction::top_probs, &Prediction::top_variance, &Prediction::mutual_information}) {
        EXPECT_TRUE(is_close((found.*field)(), (wanted.*field)(), 1e-4)) << posterior.summary().structure_used;
      }
    }
  }
}

void expect_bad_index_is_caught(torch::Device device) {
  const auto c = named_case("tied");
  c.net->to(device);
  Laplace posterior(c.network(), {.weights = Weights::all()});
  auto x = c.x[0].clone();
  x[7][2] = 99;
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"row 7", "value 99"}, [&] { posterior.fit(x, c.y); }));
  posterior.fit(c.x, c.y);
  x[7][2] = -1;
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"row 7", "value -1"}, [&] { (void)posterior.predict(x); }));
  EXPECT_TRUE(is_close(posterior.predict(c.x_test).mean(), named_case("tied").forward(c.x_test), 1e-9));
}

void expect_convolutions_keep_their_precision(torch::Device device) {
  const auto setting = [] {
    return at::globalContext().float32Precision(at::Float32Backend::CUDA, at::Float32Op::CONV);
  };
  const Scratch scratch;
  auto c = named_case("le_net");
  c.convert(torch::kFloat);
  const auto wanted = c.forward(c.x_test);
  c.net->to(device);
  const auto posterior = fitted_on(c, {.weights = Weights::all()});
  EXPECT_TRUE(is_close(posterior.predict(c.x_test).mean(), wanted, 1e-5));
  posterior.save(scratch / "archive");
  EXPECT_TRUE(load(scratch / "archive").verify().passed);
  EXPECT_EQ(setting(), at::Float32Precision::TF32);
}

void expect_recurrences_have_a_hessian(torch::Device device) {
  for (const auto* name : {"lstm", "gru"}) {
    const auto c = named_case(name);
    const Options options{.weights = Weights::largest_magnitude(12),
                          .structure = Structure::full(),
                          .curvature = Curvature::hessian,
                          .prior_precision = 1,
                          .sigma_noise = 1};
    const auto wanted = fitted_on(c, options).predict(c.x_test).variance();
    c.net->to(device);
    EXPECT_TRUE(is_close(fitted_on(c, options).predict(c.x_test).variance(), wanted, 1e-7)) << name;
    EXPECT_TRUE(at::globalContext().userEnabledCuDNN());
  }
}

}  // namespace laplace::test
