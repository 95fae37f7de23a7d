#include <algorithm>
#include <utility>

#include "core/random.h"
#include "posterior/directions.h"
#include "posterior/lowrank/lowrank.h"
#include "posterior/products_fit.h"
#include "posterior/spectral/spectral.h"

namespace laplace::detail {
namespace {

constexpr int most_passes = 100;
constexpr std::int64_t blocks_in_basis = 5;

/// Vectors beyond the rank speed up the last wanted ones. A small problem is solved whole, in one pass.
std::int64_t block_size(const FitSetup& setup) {
  const auto weights = setup.selection->count();
  const auto rank = std::min(setup.size, weights);
  const auto size = rank + std::max<std::int64_t>(8, rank / 2);
  return 2 * size >= weights ? weights : size;
}

/// Block Lanczos with full reorthogonalisation and thick restarts: each pass adds the residuals of the best
/// approximate eigenvectors to the basis.
class LowrankFitter : public Fitter {
 public:
  explicit LowrankFitter(FitSetup setup)
      : setup_(std::move(setup)),
        rank_(std::min(setup_.size, setup_.selection->count())),
        block_(block_size(setup_)),
        basis_(at::empty({0, setup_.selection->count()}, setup_.options.dtype(at::kDouble))),
        products_(basis_) {
    const Random random{.seed = setup_.seed, .stream = Stream::eigenvectors};
    set_next(block_ == basis_.size(1)
                 ? at::eye(block_, basis_.options())
                 : new_directions(random.normal(0, block_, basis_.size(1)).to(basis_.device()), basis_));
  }

  [[nodiscard]] std::unique_ptr<CurvatureSums> empty_sums() const override { return empty_products(next_narrow_); }

  [[nodiscard]] std::unique_ptr<Estimator> estimator(CurvatureSums& sums) const override {
    return product_estimator(setup_, next_narrow_, sums.as<SingleSum>().sum);
  }

  std::shared_ptr<const FittedCurvature> end_pass(CurvatureSums& sums, Notes& notes) override {
    basis_ = at::cat({basis_, next_});
    products_ = at::cat({products_, sums.as<SingleSum>().sum.take().to(at::kDouble)});
    const auto projected = linalg::matmul(basis_, products_.t());
    const auto pairs = linalg::eigh((projected + projected.t()) / 2);
    const auto mixtures = pairs.vectors.t().flip(0);  // largest first
    const auto values = pairs.values.flip(0).slice(0, 0, block_);
    const auto largest = pairs.values.abs().max();
    const auto vectors = linalg::matmul(mixtures.slice(0, 0, block_), basis_);
    const auto residuals = linalg::matmul(mixtures.slice(0, 0, block_), products_).sub_(vectors * values.unsqueeze(1));

    // The second part of each bound is what the Jacobians' rounding leaves in any product.
    const bool is_wide = setup_.options.dtype() == at::kDouble;
    const auto errors = residuals.norm(2, 1);
    const auto open = errors > values.abs() * (is_wide ? 1e-8 : 2e-5) + largest * (is_wide ? 1e-13 : 2e-6);
    if (open.slice(0, 0, rank_).any().item<bool>()) {
      if (basis_.size(0) + block_ > blocks_in_basis * block_) {
        basis_ = linalg::matmul(mixtures.slice(0, 0, 2 * block_), basis_);
        products_ = linalg::matmul(mixtures.slice(0, 0, 2 * block_), products_);
      }
      set_next(new_directions(residuals.index_select(0, open.nonzero().view(-1)), basis_));
      if (++passes_ < most_passes && next_.size(0) > 0) {
        return nullptr;
      }
      notes.warn(
          "the eigenvectors have not converged after {} passes: a residual of {:.1e} times the largest eigenvalue "
          "remains; make sure that each pass reads the same data, or try another rank",
          passes_, (errors.slice(0, 0, rank_).max() / largest).item<double>());
    }
    if (setup_.is_hessian) {
      report_negative(values.slice(0, 0, rank_), "largest eigenvalues", setup_, notes);
    }
    if (rank_ < setup_.size) {
      notes.note("the rank is {}, the number of weights, and not {}", rank_, setup_.size);
    }
    return spectral_curvature(
        {.values = values.slice(0, 0, rank_).flip(0), .vectors = vectors.slice(0, 0, rank_).flip(0).t()},
        Found::by_products, setup_.options.dtype().toScalarType(), setup_.selection);
  }

  [[nodiscard]] Record state() const override {
    Record record;
    record.put("basis", basis_);
    record.put("products", products_);
    record.put("next", next_);
    record.put_integer("passes", passes_);
    return record;
  }

  void restore(const Record& state) override {
    basis_ = state.tensor("basis", {-1, basis_.size(1)}).to(basis_.options());
    products_ = state.tensor("products", basis_.sizes()).to(basis_.options());
    set_next(state.tensor("next", {-1, basis_.size(1)}).to(basis_.options()));
    passes_ = state.integer("passes");
  }

 private:
  void set_next(Tensor vectors) {
    next_ = std::move(vectors);
    next_narrow_ = next_.to(setup_.options);
  }

  FitSetup setup_;
  std::int64_t rank_;
  std::int64_t block_;
  Tensor basis_;     // orthonormal rows
  Tensor products_;  // H times each
  Tensor next_;
  Tensor next_narrow_;
  std::int64_t passes_ = 0;
};

}  // namespace

Footprint lowrank_footprint(const FitSetup& setup) {
  const auto block = static_cast<double>(block_size(setup));
  const auto entries = block * static_cast<double>(setup.selection->count());
  return {.estimator = 24 * entries,
          .peak = 8 * ((3 * blocks_in_basis) + 6) * entries,
          .column = 16 * block,
          .vectors = block_size(setup)};
}

std::unique_ptr<Fitter> lowrank_fitter(const FitSetup& setup) {
  return std::make_unique<LowrankFitter>(setup);
}

}  // namespace laplace::detail
