#include "extended/matrices.h"

#include "jacobian/hooks/autograd.h"

namespace laplace::detail {
namespace {

/// Takes vectors in the order of the parameter blocks. No structure keeps P, but each gives vᵀPv, whose gradient is
/// 2Pv.
Tensor product(const Posterior& posterior, const Tensor& vectors, bool is_inverse) {
  if (is_inverse) {
    return posterior.solve(vectors).to(vectors.options());
  }
  const auto leaf = vectors.detach().requires_grad_();
  const auto norms = posterior.squared_norms(leaf);
  return gradients_at({edge_of(leaf)}, edge_of(norms), at::full_like(norms, 0.5), /*differentiable=*/false).front();
}

Tensor diagonal_of(const Fit& fit, const Posterior& posterior, at::TensorOptions options, bool is_inverse) {
  const auto weights = fit.selection->count();
  if (fit.mix.name() == "diag") {
    return product(posterior, at::ones({1, weights}, options), is_inverse)[0];
  }
  const auto step = std::max<std::int64_t>(1, (1 << 22) / weights);
  Tensors parts;
  for (std::int64_t first = 0; first < weights; first += step) {
    const auto units = at::zeros({std::min(step, weights - first), weights}, options);
    units.diagonal(first).fill_(1);
    parts.push_back(product(posterior, units, is_inverse).diagonal(first).clone());
  }
  return at::cat(parts);
}

Tensor product_in_user_order(const Session& session, const Tensor& vectors, bool is_inverse) {
  const auto& selection = *session.fit.selection;
  if (vectors.dim() != 2 || vectors.size(1) != selection.count()) {
    fail(ErrorCode::invalid_argument, "the vectors have the shape {}; give [any, {}]", shape_text(vectors.sizes()),
         selection.count());
  }
  const auto ordered = selection.to_block_order(vectors.detach().to(session.runner.options()));
  return selection.to_user_order(product(*session.posterior(), ordered, is_inverse));
}

}  // namespace

Tensor precision_times(const State& state, const Tensor& vectors, bool is_inverse) {
  return guarded([&] { return product_in_user_order(Session(state), vectors, is_inverse); });
}

Tensor precision_matrix(const State& state, bool is_inverse) {
  return guarded([&] {
    const Session session(state);
    const auto weights = session.fit.selection->count();
    session.require_memory(text("the entries of a matrix over {} weights", weights),
                           6 * static_cast<double>(weights) * session.vector_bytes());
    const auto matrix = product_in_user_order(session, at::eye(weights, session.runner.options()), is_inverse);
    return (matrix + matrix.t()) / 2;
  });
}

Tensor precision_diagonal(const State& state, bool is_inverse) {
  return guarded([&] {
    const Session session(state);
    return session.fit.selection->to_user_order(
        diagonal_of(session.fit, *session.posterior(), session.runner.options(), is_inverse));
  });
}

Tensor marginal_variances(const Fit& fit, const Posterior& posterior, at::TensorOptions options) {
  return diagonal_of(fit, posterior, options, /*is_inverse=*/true);
}

Eigenpairs kept_eigenpairs(const State& state) {
  return guarded([&] {
    const Session session(state);
    const auto stored = session.fit.curvature->store();
    const auto values = stored.tensor("values").clamp_min(0) * session.fitted.scale();
    const auto vectors = session.fit.selection->to_user_order(stored.tensor("vectors").t()).t();
    return Eigenpairs{.values = values.flip(0).to(session.runner.options()),
                      .vectors = vectors.flip(1).to(session.runner.options())};
  });
}

}  // namespace laplace::detail
