#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "posterior/products_fit.h"
#include "posterior/sampled/block_solver.h"
#include "posterior/sampled/quadrature.h"
#include "posterior/sampled/sampled.h"
#include "posterior/structures.h"

// A draw z solves P z = b for a b with the covariance P: the data's gradients and the prior's root, each times noise.
namespace laplace::detail {
namespace {

constexpr std::int64_t most_sampling_passes = 300;
constexpr std::int64_t most_steps_for_evidence = 40;  // unless the samples take more
constexpr double settled_drift = 2e-3;
constexpr std::ptrdiff_t steps_to_judge_by = 3;
// Beyond these condition numbers, the rounding of a product outweighs the prior.
constexpr double float32_condition = 3e6;
constexpr double float64_condition = 1e14;

std::int64_t quadrature_runs(const FitSetup& setup) {
  return std::clamp<std::int64_t>(setup.size / 8, 4, 64);
}

const StructureKind& preconditioner_kind(const FitSetup& setup) {
  const auto& kron = *find_structure("kron");
  const bool suits = !setup.selection->is_subnetwork() && kron.footprint(setup).peak <= setup.budget / 4;
  return suits ? kron : *find_structure("diag");
}

class SampledFitter : public Fitter {
 public:
  explicit SampledFitter(FitSetup setup)
      : setup_(std::move(setup)),
        weights_(setup_.selection->count()),
        rough_kind_(&preconditioner_kind(setup_)),
        rough_fitter_(rough_kind_->fitter(setup_)),
        prior_noise_(
            Random{.seed = setup_.seed, .stream = Stream::prior_noise}.normal(0, setup_.size, weights_).to(device())),
        solver_(setup_.size, weights_, device()),
        quadrature_(new_quadrature()) {}

  [[nodiscard]] std::unique_ptr<CurvatureSums> empty_sums() const override {
    if (rough_) {
      return empty_products(vectors_);
    }
    return std::make_unique<NoiseSums>(setup_, *rough_fitter_);
  }

  [[nodiscard]] std::unique_ptr<Estimator> estimator(CurvatureSums& sums) const override {
    return rough_ ? product_estimator(setup_, vectors_, sums.as<SingleSum>().sum)
                  : noise_estimator(setup_, *rough_fitter_, sums.as<NoiseSums>());
  }

  std::shared_ptr<const FittedCurvature> end_pass(CurvatureSums& sums, Notes& notes) override {
    ++passes_;
    if (rough_) {
      take_step(sums.as<SingleSum>().sum.take().to(at::kDouble));
    } else {
      auto& first = sums.as<NoiseSums>();
      data_noise_ = first.noise.take().to(at::kDouble);
      set_rough(rough_fitter_->end_pass(*first.rough, notes));
      adopt(setup_.tune(*rough_));
    }
    const auto counts = determined();
    const auto size = std::max(1.0, counts.sum().item<double>());  // each adds about 1 to a draw's squared norm
    const bool is_solved =
        steps_since_tuning_ >= steps_to_judge_by && error() <= 0.1 * sampling_error(setup_.size) * size;
    if (passes_ >= most_sampling_passes) {
      return finish(is_solved, notes);
    }
    if ((is_solved || (steps_since_tuning_ > 0 && gains_.back() <= 0.005 * size)) && retune(counts)) {
      return nullptr;
    }
    if (is_solved && (quadrature_.steps() >= most_steps_for_evidence ||
                      log_det_drift(quadrature_.rule(quadrature_.steps())) <= settled_drift)) {
      return finish(is_solved, notes);
    }
    // Kronecker factors overstate many directions as much as they understate others. Their root, which goes half the
    // way, needs about half the steps that they do.
    plan_pass(is_solved ? data_noise_.slice(0, 0, 0) : solver_.propose(system_, [&](const Tensor& rows) {
      return preconditioner_->times_root(rows);
    }));
    return nullptr;
  }

  [[nodiscard]] Record state() const override {
    Record record;
    record.put_string("rough_structure", std::string(rough_kind_->name));  // another budget might choose another
    if (rough_) {
      record.put_part("rough", rough_->store());
      record.put("data_noise", data_noise_);
      record.put_part("hyper", hyper_.store());
      record.put_part("solver", solver_.state());
      record.put_part("quadrature", quadrature_.state());
      record.put("directions", directions_);
      record.put("gains", gains_);
      record.put_integer("passes", passes_);
      record.put_integer("steps_since_tuning", steps_since_tuning_);
    }
    return record;
  }

  void restore(const Record& state) override {
    rough_kind_ = find_structure(state.string("rough_structure"));
    state.require(rough_kind_ == find_structure("diag") ||
                      (rough_kind_ == find_structure("kron") && !setup_.selection->is_subnetwork()),
                  "rough_structure");
    rough_fitter_ = rough_kind_->fitter(setup_);
    if (!state.has("gains")) {
      return;
    }
    set_rough(rough_kind_->read(state.part("rough"), setup_.selection));
    data_noise_ = state.tensor("data_noise", prior_noise_.sizes()).to(prior_noise_.options());
    adopt(Hyperprior::read(state.part("hyper"), *setup_.selection));
    solver_.restore(state.part("solver"));
    quadrature_.restore(state.part("quadrature"));
    gains_ = state.reals("gains");
    passes_ = state.integer("passes", 1, most_sampling_passes - 1);
    steps_since_tuning_ = state.integer("steps_since_tuning", -1, std::ssize(gains_));
    plan_pass(state.tensor("directions", {-1, weights_}).to(prior_noise_.options()));
  }

 private:
  [[nodiscard]] at::Device device() const { return setup_.options.device(); }
  [[nodiscard]] Quadrature new_quadrature() const { return {quadrature_runs(setup_), weights_, setup_.seed, device()}; }
  [[nodiscard]] double mean_prior() const { return std::exp(hyper_.prior.mean_log(*setup_.selection)); }
  [[nodiscard]] Tensor whitening() const { return (mean_prior() / system_.prior).sqrt(); }

  void set_rough(std::shared_ptr<const FittedCurvature> rough) {
    rough_ = std::move(rough);
    rough_largest_ = rough_->eigenvalues().max().item<double>();
  }

  void adopt(Hyperprior hyper) {
    hyper_ = std::move(hyper);
    const auto prior = hyper_.prior.by_weight(*setup_.selection).to(device());
    system_ = {.scale = hyper_.scale,
               .prior = prior,
               .right = std::sqrt(hyper_.scale) * data_noise_ + prior.sqrt() * prior_noise_};
    const auto condition = hyper_.scale * rough_largest_ / std::ranges::min(hyper_.prior.per_block);
    product_options_ = condition > float32_condition ? prior_noise_.options() : setup_.options;
    preconditioner_ = rough_->posterior(hyper_.prior, hyper_.scale, prior_noise_.options());
    if (!hyper_.prior.is_uniform()) {  // a scalar prior only scales the spectrum
      quadrature_ = new_quadrature();
    }
  }

  void plan_pass(const Tensor& directions) {
    directions_ = directions;
    vectors_ = at::cat({directions, quadrature_.vectors() * whitening()}).to(product_options_);
  }

  /// ε · (ε − √δ z) has the mean n − δ tr P⁻¹, and only the determined weights add to its variance.
  [[nodiscard]] Tensor determined() const {
    const auto each = (prior_noise_ * (prior_noise_ - system_.prior.sqrt() * solver_.solutions())).mean(0);
    Tensors sums;
    for (const auto& part : split_by_block(each, *setup_.selection)) {
      sums.push_back(part.sum());
    }
    return at::stack(sums).cpu();
  }

  void take_step(const Tensor& products) {
    quadrature_.step(products.slice(0, directions_.size(0)) * whitening());
    const auto gain = solver_.step(system_, directions_, products.slice(0, 0, directions_.size(0)));
    if (++steps_since_tuning_ > 0) {  // the stretch after a tuning says nothing of the error that is left
      gains_.push_back(gain);
    }
  }

  /// The draws' mean squared error in the posterior's norm is about what the last quarter of the steps took off it.
  [[nodiscard]] double error() const {
    return std::reduce(gains_.end() - std::max(steps_to_judge_by, std::ssize(gains_) / 4), gains_.end());
  }

  /// A step of MacKay's iteration. False if it would be too small to matter.
  bool retune(const Tensor& counts) {
    const auto next = setup_.tune(*sampled_curvature({.drawn_under = hyper_, .determined = counts}, setup_.selection));
    if (next.distance_to(hyper_, counts) <= tuning_tolerance(setup_.size)) {
      return false;
    }
    // Most of a draw is the prior's, and follows it by a plain stretch, which steps would be slow to find.
    const auto before = system_.prior;
    adopt(next);
    plan_pass(solver_.propose_stretch((before / system_.prior).sqrt() - 1));
    steps_since_tuning_ = -1;
    return true;
  }

  [[nodiscard]] Tensor log_dets(const Quadrature::Rule& rule) const {
    return rule.log_dets(hyper_.scale / mean_prior());
  }

  /// By what share the latest steps lowered the log determinant. The quadrature falls towards the truth.
  [[nodiscard]] double log_det_drift(const Quadrature::Rule& rule) const {
    const auto earlier = quadrature_.steps() - steps_to_judge_by;
    const auto latest = log_dets(rule).mean().item<double>();
    return earlier > 0 ? (log_dets(quadrature_.rule(earlier)).mean().item<double>() - latest) / std::max(latest, 1e-9)
                       : 1;
  }

  [[nodiscard]] std::shared_ptr<const FittedCurvature> finish(bool is_solved, Notes& notes) const {
    if (!is_solved) {
      notes.warn(
          "the samples have not converged after {} passes, so the variances may be wrong; make sure that each pass "
          "reads the same data, or draw more samples, or give a higher prior precision",
          passes_);
    }
    const auto rule = quadrature_.rule(quadrature_.steps());
    const auto estimates = log_dets(rule);
    notes.note(
        "{} samples took {} passes over the data. The standard error is {:.0f}% for each variance, and {:.2g} for the "
        "log evidence",
        setup_.size, passes_, 100 * sampling_error(setup_.size),
        estimates.std().item<double>() / 2 / std::sqrt(estimates.numel()));
    if (const auto drift = log_det_drift(rule); drift > settled_drift) {
      notes.note(
          "the log evidence is too low: it rose by {:.2g} in the last three passes. Neither the samples nor the tuning "
          "depend on it",
          drift * estimates.mean().item<double>() / 2);
    }
    // With many outputs the products go through the network itself, in its own type.
    const bool is_wide =
        setup_.options.dtype() == at::kDouble ||
        (product_options_.dtype() == at::kDouble && !is_graph_cheaper(setup_.gradients, quadrature_runs(setup_)));
    if (const auto condition = rule.nodes.max().item<double>() * hyper_.scale / mean_prior();
        condition > (is_wide ? float64_condition : 10 * float32_condition)) {
      notes.warn(
          "the precision's condition number is {:.0e}, at which rounding can make the samples' variances far too "
          "small; give a higher prior precision{}",
          condition, is_wide ? "" : ", or use a float64 network");
    }
    return sampled_curvature({.drawn_under = hyper_,
                              .draws = solver_.solutions().to(at::kCPU, setup_.options.dtype().toScalarType()),
                              .determined = determined(),
                              .nodes = rule.nodes.flatten(),
                              .counts = rule.counts.flatten()},
                             setup_.selection);
  }

  FitSetup setup_;
  std::int64_t weights_;
  const StructureKind* rough_kind_;
  std::unique_ptr<Fitter> rough_fitter_;
  std::shared_ptr<const FittedCurvature> rough_;  // kron or diag, from the first pass
  double rough_largest_ = 0;                      // its largest eigenvalue
  std::shared_ptr<const Posterior> preconditioner_;
  Tensor prior_noise_;
  Tensor data_noise_;
  Hyperprior hyper_;
  BlockSolver::System system_{};
  BlockSolver solver_;
  Quadrature quadrature_;
  at::TensorOptions product_options_;
  Tensor directions_;
  Tensor vectors_;             // directions_ and the quadrature's vectors, which the next pass multiplies by H
  std::vector<double> gains_;  // how much each step lowered the draws' squared error
  std::int64_t passes_ = 0;
  std::int64_t steps_since_tuning_ = 0;
};

}  // namespace

Footprint sampled_footprint(const FitSetup& setup) {
  const auto rough = preconditioner_kind(setup).footprint(setup);
  const auto vectors = static_cast<double>(setup.size) + static_cast<double>(quadrature_runs(setup));
  const auto weights = static_cast<double>(setup.selection->count());
  const auto side = std::min(2 * vectors, weights);
  return {.estimator = rough.estimator + (20 * vectors * weights),
          .peak = rough.peak + (8 * 18 * vectors * weights) + (64 * side * side),
          .column = 16 * std::min(vectors, weights + 64),
          .vectors = setup.size};
}

std::unique_ptr<Fitter> sampled_fitter(const FitSetup& setup) {
  return std::make_unique<SampledFitter>(setup);
}

}  // namespace laplace::detail
