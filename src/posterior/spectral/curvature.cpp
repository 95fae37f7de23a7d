#include <ATen/ops/linalg_qr.h>
#include <ATen/ops/linalg_solve_triangular.h>

#include <algorithm>
#include <utility>

#include "posterior/log_terms.h"
#include "posterior/spectral/spectral.h"

namespace laplace::detail {
namespace {

class SpectralCurvature : public FittedCurvature {
 public:
  SpectralCurvature(const Eigenpairs& pairs, Found found, std::shared_ptr<const Selection> selection)
      : found_(found),
        signed_values_(pairs.values),
        pairs_{.values = pairs.values.clamp_min(0), .vectors = pairs.vectors},
        selection_(std::move(selection)) {}

  [[nodiscard]] LogDet log_det(const std::vector<std::int64_t>& groups, std::span<const double> t) const override {
    if (t.size() == 1) {
      return scalar_log_det(pairs_.values, t[0]);
    }
    Precision scales;
    Shape sizes(t.size());
    for (std::size_t i = 0; i < groups.size(); ++i) {
      scales.per_block.push_back(std::exp(t[groups[i]]));
      sizes[groups[i]] += selection_->parameter_blocks[i].count();
    }
    const auto root = scaled_root(scales.by_weight(*selection_));
    const auto factor = inner_factor(root);
    // With Q = Z (I + ZᵀZ)⁻¹ Zᵀ = YᵀY, the gradient is the trace of each group's part of Q, and the Hessian has the
    // gradient on its diagonal, less the squared norm of each pair of groups' part.
    const auto parts = at::linalg_solve_triangular(factor, root.t(), /*upper=*/false).split_with_sizes(sizes, 1);
    Tensors traces;
    for (const auto& part : parts) {
      traces.push_back(part.square().sum());
    }
    const auto gradient = at::stack(traces);
    return {.value = 2 * factor.diagonal().log().sum().item<double>(),
            .gradient = gradient,
            .hessian = gradient.diag() - pair_norms(parts)};
  }

  [[nodiscard]] double log_det(const Precision& prior, double scale) const override {
    if (prior.is_uniform()) {
      return log_terms(pairs_.values, {}, scale / prior.per_block.front()).value;
    }
    return 2 * inner_factor(scaled_root(scale / prior.by_weight(*selection_))).diagonal().log().sum().item<double>();
  }

  [[nodiscard]] std::shared_ptr<const Posterior> posterior(const Precision& prior, double scale,
                                                           at::TensorOptions options) const override {
    return spectral_posterior(pairs_, selection_, prior, scale, options);
  }

  [[nodiscard]] Tensor eigenvalues() const override { return pairs_.values; }

  /// A last layer's sums are float64. A low rank that keeps only large eigenvalues leaves the rounding out.
  [[nodiscard]] double rounding() const override {
    if (pairs_.vectors.scalar_type() != at::kFloat || pairs_.values.numel() == 0) {
      return 0;
    }
    const auto largest = pairs_.values.max().item<double>();
    const bool is_at_risk = found_ == Found::by_sums
                                ? !std::ranges::all_of(selection_->parameter_blocks, &ParameterBlock::in_last_layer)
                                : pairs_.values.min().item<double>() < 1e-6 * largest;
    return is_at_risk ? 1e-8 * largest : 0;
  }

  [[nodiscard]] Record store() const override {
    Record record;
    record.put("values", signed_values_);
    record.put("vectors", pairs_.vectors);
    return record;
  }

  void add_to(CurvatureSums& sums) const override {
    sums.as<SingleSum>().sum.add(matrix_of({.values = signed_values_, .vectors = pairs_.vectors}));
  }

 private:
  /// Z with Z Zᵀ = S H S, for S² = diag(`scales`).
  [[nodiscard]] Tensor scaled_root(const Tensor& scales) const {
    return (pairs_.vectors * pairs_.values.sqrt()).mul_(scales.sqrt().unsqueeze(1));
  }

  /// The Cholesky factor of I + ZᵀZ.
  static Tensor inner_factor(const Tensor& root) {
    const auto inner = at::eye(root.size(1), root.options());
    linalg::add_gram(inner, root);
    if (auto factor = linalg::cholesky(inner)) {
      return *std::move(factor);
    }
    // Where Z is so large that rounding swamps the identity, QR finds the same factor without squaring it.
    const auto upper = std::get<1>(at::linalg_qr(at::cat({root, at::eye(root.size(1), root.options())}), "r"));
    return (upper * upper.diagonal().sign().unsqueeze(1)).t();
  }

  /// ‖Y_gᵀ Y_h‖² for each pair of parts [K, weights of a group].
  [[nodiscard]] Tensor pair_norms(const Tensors& parts) const {
    const auto count = std::ssize(parts);
    if (count * pairs_.values.numel() <= selection_->count()) {
      Tensors grams;
      for (const auto& part : parts) {
        grams.push_back(linalg::matmul(part, part.t()).flatten());
      }
      const auto stacked = at::stack(grams);
      return linalg::matmul(stacked, stacked.t());
    }
    const auto norms = at::empty({count, count}, at::kDouble);
    for (std::int64_t g = 0; g < count; ++g) {
      for (std::int64_t h = 0; h <= g; ++h) {
        norms[g][h] = linalg::matmul(parts[g].t(), parts[h]).square_().sum();
      }
    }
    return linalg::symmetric(norms);
  }

  Found found_;
  Tensor signed_values_;  // more data may yet make up for a negative one
  Eigenpairs pairs_;
  std::shared_ptr<const Selection> selection_;
};

}  // namespace

std::shared_ptr<const FittedCurvature> spectral_curvature(const Eigenpairs& pairs, Found found, at::ScalarType dtype,
                                                          std::shared_ptr<const Selection> selection) {
  return std::make_shared<SpectralCurvature>(
      Eigenpairs{.values = pairs.values.cpu(), .vectors = pairs.vectors.to(at::kCPU, dtype).contiguous()}, found,
      std::move(selection));
}

std::shared_ptr<const FittedCurvature> read_spectral(const Record& record, Found found,
                                                     std::shared_ptr<const Selection> selection) {
  const auto& values = record.tensor("values", {-1}, -DBL_MAX);
  record.require(values.numel() <= selection->count(), "values");
  const auto& vectors = record.tensor("vectors", {selection->count(), values.numel()}, -2, 2);
  return std::make_shared<SpectralCurvature>(Eigenpairs{.values = values.to(at::kDouble), .vectors = vectors}, found,
                                             std::move(selection));
}

}  // namespace laplace::detail
