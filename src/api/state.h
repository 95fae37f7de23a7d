#pragma once

#include <laplace/laplace.h>

#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "fit/fit.h"
#include "likelihood/loss.h"
#include "pass/pass.h"
#include "predictive/fast_moments.h"
#include "serialization/archive.h"
#include "tuning/evidence.h"

namespace laplace::detail {

/// What tuning sets. With a Fit it determines the posterior.
struct Hyperparameters {
  Precision prior{};
  Tensor prior_mean{};  ///< float64 [|θ|] on the CPU, in piece order; undefined for zero.
  std::string prior_kind = "scalar";
  double sigma = 1;
  double temperature = 1;
  double exponent = 1;
  Link link = Link::probit;
  std::string tuned_by = "none";
  double log_evidence = 0;
  std::vector<Message> messages{};
};

/// A fit with its hyperparameters. Only its caches ever change.
class Fitted {
 public:
  Fitted(std::shared_ptr<const Fit> found, Hyperparameters values) : fit(std::move(found)), hyper(std::move(values)) {}

  /// Made again whenever the network is no longer where the last one is.
  [[nodiscard]] std::shared_ptr<const Posterior> posterior(at::TensorOptions options) const;
  /// Each of these two keeps what it last made, until it is asked for other draws or the network moves.
  /// A posterior of `count` draws, which `draw` makes.
  [[nodiscard]] std::shared_ptr<const Posterior> drawn_posterior(at::TensorOptions options, std::int64_t count,
                                                                 std::uint64_t seed,
                                                                 const std::function<Tensor()>& draw) const;
  [[nodiscard]] std::shared_ptr<const FastMoments> fast_moments(at::TensorOptions options, std::uint64_t seed,
                                                                double bytes) const;
  /// What multiplies the curvature in the posterior's precision.
  [[nodiscard]] double scale() const;
  /// Of that precision.
  [[nodiscard]] double log_det() const;
  /// Float64 [1] or [C], on the CPU. Zero for a likelihood with no noise.
  [[nodiscard]] Tensor noise_variance() const;

  const std::shared_ptr<const Fit> fit;
  const Hyperparameters hyper;

 private:
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Posterior> posterior_;
  mutable std::optional<double> log_det_;

  template <typename Made>
  struct Latest {
    std::tuple<at::Device, std::int64_t, std::uint64_t> key{at::kCPU, 0, 0};  ///< With the count and the seed.
    std::shared_ptr<const Made> made{};
  };
  mutable std::mutex draws_mutex_;
  mutable Latest<Posterior> drawn_;
  mutable Latest<FastMoments> fast_;
};

struct State {
  std::shared_ptr<Model> model;
  Options options;
  std::shared_ptr<const Fitted> fitted{};  ///< Null before a fit.
  std::optional<Record> probe{};           ///< As it was loaded, until something changes.
  std::uint32_t version = format_version;

  /// Throws not_fitted.
  [[nodiscard]] const Fitted& require_fit() const;
  void replace(std::shared_ptr<const Fitted> other);
};

/// One call on a fitted object: the network is in evaluation mode, and has the weights that were fitted.
class Session {
 public:
  /// What an example is under the reward likelihood.
  enum class Example : std::uint8_t { item, pair };

  explicit Session(const State& state, Example example = Example::item)
      : Session(state, state.require_fit(), example) {}
  Session(const State& state, const Fitted& tuned, Example example = Example::item);
  /// For examples like those that are `given`.
  Session(const State& state, const Inputs& given);

  /// That of the runner's output.
  [[nodiscard]] Likelihood likelihood() const {
    return runner.takes_pairs() ? term_likelihood(fit.likelihood) : fit.likelihood;
  }
  /// For a pair the probit is that of the difference of its scores.
  [[nodiscard]] Link link(Link chosen) const {
    return runner.takes_pairs() && chosen == Link::probit ? Link::pairwise : chosen;
  }
  /// Draws of θ less the trained weights, in piece order: [count, |θ|]. Throws too_large.
  [[nodiscard]] Tensor sampled_offsets(std::int64_t count, std::uint64_t seed) const;
  /// Throws too_large.
  void require_memory(std::string_view what, double bytes) const;
  /// Of one vector over the chosen weights.
  [[nodiscard]] double vector_bytes() const;

  [[nodiscard]] std::shared_ptr<const Posterior> posterior() const { return fitted.posterior(runner.options()); }
  [[nodiscard]] Linearization::Context context() const {
    return {.runner = runner, .selection = *fit.selection, .audit = fit.audit};
  }
  [[nodiscard]] double budget() const { return memory_budget(execution, runner.device()); }
  [[nodiscard]] Evidence evidence(const Hyperparameters& hyper) const;

  const Fitted& fitted;
  const Fit& fit;
  const Execution& execution;
  const bool is_fast;            ///< Options::fast.
  const std::uint64_t fit_seed;  ///< Options::seed.
  Runner runner;

 private:
  PlainMode mode_;
};

/// Runs `work`, and turns what LibTorch and the allocator throw into an Error. After a failed audit it runs `work`
/// again, which then takes the exact path, so `work` must stop by itself where it cannot be repeated.
template <typename Work>
decltype(auto) guarded(const Work& work) {
  try {
    for (int attempt = 1;; ++attempt) {
      try {
        return work();
      } catch (const AuditFailure& failure) {
        if (attempt == most_attempts) {
          failure.stop("that has been tried");
        }
      }
    }
  } catch (const c10::OutOfMemoryError& error) {
    fail(ErrorCode::too_large, "the device is out of memory; choose fewer weights. LibTorch says: {}", reason(error));
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::too_large, "the host is out of memory; set a lower memory budget, or choose fewer weights");
  } catch (const c10::Error& error) {
    fail(ErrorCode::internal, "LibTorch failed: {}", reason(error));
  }
}

}  // namespace laplace::detail

struct laplace::Laplace::State : detail::State {};
