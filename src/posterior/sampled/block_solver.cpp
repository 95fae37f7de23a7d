#include "posterior/sampled/block_solver.h"

#include <ATen/ops/linalg_qr.h>

#include "linalg/linalg.h"
#include "posterior/directions.h"

namespace laplace::detail {

BlockSolver::BlockSolver(std::int64_t count, std::int64_t side, at::Device device)
    : solutions_(at::zeros({count, side}, at::TensorOptions(device).dtype(at::kDouble))),
      solution_products_(solutions_),
      latest_(solutions_.slice(0, 0, 0)),
      latest_products_(latest_) {}

Tensor BlockSolver::residuals(const System& system) const {
  return system.right.sub(solution_products_, system.scale).addcmul_(solutions_, system.prior, -1);
}

Tensor BlockSolver::propose(const System& system, const std::function<Tensor(const Tensor&)>& precondition) const {
  return new_directions(precondition(residuals(system)).to(at::kDouble), latest_);
}

Tensor BlockSolver::propose_stretch(const Tensor& factors) const {
  return new_directions(solutions_ * factors, latest_);
}

double BlockSolver::step(const System& system, const Tensor& directions, const Tensor& products) {
  const auto basis = at::cat({latest_, directions});
  const auto basis_products = at::cat({latest_products_, products});
  if (basis.size(0) == 0) {
    return 0;
  }
  // Rounding in the products can leave H's part with negative eigenvalues.
  const auto seen = linalg::matmul(basis, basis_products.t());
  const auto pairs = linalg::eigh((seen + seen.t()) / 2);
  const auto matrix = system.scale * linalg::matmul(pairs.vectors * pairs.values.clamp_min(0), pairs.vectors.t()) +
                      linalg::matmul(basis * system.prior, basis.t());
  const auto [values, vectors] = linalg::eigh(matrix);
  const auto pulls = linalg::matmul(residuals(system), basis.t());
  const auto moves = linalg::matmul(
      linalg::matmul(pulls, vectors) / values.clamp_min(system.prior.min().maximum(1e-15 * values[-1])), vectors.t());

  solutions_ = solutions_ + linalg::matmul(moves, basis);
  solution_products_ = solution_products_ + linalg::matmul(moves, basis_products);
  const auto span = std::get<0>(at::linalg_qr(moves.t().cpu())).t().to(basis.device());
  latest_ = linalg::matmul(span, basis);
  latest_products_ = linalg::matmul(span, basis_products);
  return (moves * pulls).sum(1).mean().item<double>();
}

Record BlockSolver::state() const {
  Record record;
  record.put("solutions", solutions_);
  record.put("solution_products", solution_products_);
  record.put("latest", latest_);
  record.put("latest_products", latest_products_);
  return record;
}

void BlockSolver::restore(const Record& state) {
  const auto options = solutions_.options();
  solution_products_ = state.tensor("solution_products", solutions_.sizes()).to(options);
  solutions_ = state.tensor("solutions", solutions_.sizes()).to(options);
  latest_ = state.tensor("latest", {-1, solutions_.size(1)}).to(options);
  latest_products_ = state.tensor("latest_products", latest_.sizes()).to(options);
}

}  // namespace laplace::detail
