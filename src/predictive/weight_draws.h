#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "curvature/products.h"
#include "posterior/posterior.h"

namespace laplace::detail {

/// Estimates output variances from a fixed set of weight samples, for fast predictions with many outputs. With J the
/// Jacobian and d a zero-mean draw from the posterior, the covariance J P⁻¹ Jᵀ is about the mean of (J d)(J d)ᵀ.
///
/// Each J d, called a move, is the finite difference (f(θ + εd) − f(θ)) / ε, which takes one plain forward pass. One
/// more pass, with another step, checks each example for rounding error and nonlinearity. An example gets J d from
/// autograd instead if it fails that check, or if its output is so large that the differences are lost in rounding.
class WeightDraws {
 public:
  /// Number of draws. A standard deviation from this many has a median error of 12%.
  static constexpr std::int64_t count = 16;
  /// Extra forward passes for each example: one for each draw, and one for the check.
  static constexpr std::int64_t forward_passes = count + 1;

  /// The weights of `head`, if given, are held fixed, because the caller computes their variance exactly. Draws that do
  /// not fit in `bytes` are generated again for each batch.
  WeightDraws(std::shared_ptr<const Posterior> posterior, const Linearization::Context& context,
              const std::optional<Head>& head, std::uint64_t seed, double bytes);

  /// Which products of the moves J d to average, with the shape of the result.
  enum class Products : std::uint8_t {
    squares,                ///< [B, terms, C].
    squares_and_contrasts,  ///< [B, terms, 2C], with the squares of Contrasts::of last.
    outer,                  ///< [B, terms, C, C].
  };

  /// Averages the chosen products over all the draws, for the batch that `whole` linearises.
  [[nodiscard]] Tensor second_moments(const Linearization& whole, Products products) const;

 private:
  struct Draw {
    Tensor offsets;  ///< The draw d: [1, |θ|].
    Tensors moved;   ///< The parameters at θ + εd, as Runner::run takes them.
  };

  [[nodiscard]] Tensor offsets_of(std::int64_t number) const;
  [[nodiscard]] Tensors moved_by(const Runner& runner, const Tensor& offsets, double step) const;
  [[nodiscard]] Tensor by_autograd(Linearization::Context& context, const Tensors& inputs, Products products) const;

  std::shared_ptr<const Posterior> posterior_;
  Selection selection_;
  Shape still_blocks_;  // parameter blocks that are held fixed
  std::uint64_t seed_;
  double step_ = 0;  // ε
  std::vector<Draw> kept_;
  Tensors moved_for_check_;
};

}  // namespace laplace::detail
