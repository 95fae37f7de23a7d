#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "posterior/estimator.h"

/// The block-diagonal structures, which keep one block of the curvature H for each parameter block (Piece) and drop the
/// rest. For a weight matrix [O, I], with a the layer's input and g a gradient at its output:
///
///   diag   H ≈ its exact diagonal  [O · I]
///   kron   H ≈ G ⊗ A,   G = sum of g gᵀ  [O, O],   A = mean of a aᵀ  [I, I]
///   ekfac  the eigenvectors of kron with corrected eigenvalues; see ekfac/ekfac.h
///
/// `kron` is KFAC (Martens and Grosse, 2015) used as a posterior (Ritter, Botev and Barber, 2018). Each position at
/// which a shared weight acts, such as a pixel or a token, counts as an example, as in KFAC-expand (Eschenhagen et al.,
/// 2023). A bias gets G alone, and any other parameter its diagonal. The factors are kept as eigenpairs, so the prior
/// is added exactly and can change without a new factorisation.
namespace laplace::detail {

/// Selects `diag`, `kron` or `ekfac`, in that order.
enum class Blocks : std::uint8_t { diagonal, kronecker, corrected };

/// Whether the parameter block gets Kronecker factors. If not, it gets its exact diagonal.
inline bool is_factored(const Piece& piece, Blocks blocks) {
  return blocks != Blocks::diagonal && (piece.role == Piece::Role::matrix || piece.role == Piece::Role::bias);
}

/// The curvature of one parameter block as an eigendecomposition, (U_G ⊗ U_A) diag(λ_G ⊗ λ_A) (U_G ⊗ U_A)ᵀ. "Left" is
/// the output factor G and "right" the input factor A. Members that a block does not need are undefined:
///
///   - A bias has no right factor.
///   - A block with only its diagonal has that in `left_values`.
///   - An `ekfac` block has all O · I eigenvalues in `left_values`, and no `right_values`.
///   - A diagonal factor has values but no vectors.
///
/// A factor with fewer vectors than values is truncated: the vectors belong to the last values, and the other values
/// are all equal.
struct Eigenblock {
  Tensor left_values{};    ///< λ_G: [O].
  Tensor left_vectors{};   ///< U_G: [O, O or fewer], one eigenvector in each column.
  Tensor right_values{};   ///< λ_A: [I].
  Tensor right_vectors{};  ///< U_A: [I, I or fewer].
  double positions = 0;    ///< How many inputs a were averaged into A. An update needs it to recover their sum.
  Tensor signed_values{};  ///< A Hessian's diagonal before its negative entries were zeroed; undefined if it had none.

  /// All the block's eigenvalues as one vector.
  [[nodiscard]] Tensor values() const {
    return right_values.defined() ? left_values.outer(right_values).view(-1) : left_values;
  }
};

/// Whether a factor's eigenvectors [side, rank] span less than the whole space. False if they are undefined.
inline bool is_truncated(const Tensor& vectors) {
  return vectors.defined() && vectors.size(1) < vectors.size(0);
}

Footprint blockwise_footprint(const FitSetup& setup, Blocks blocks);
/// Makes the single-pass Fitter of `diag` or `kron`. For `ekfac`, use ekfac_fitter.
std::unique_ptr<Fitter> blockwise_fitter(const FitSetup& setup, Blocks blocks);

/// Adds the elementwise squares of all the gradients in `block` to `sum` [block.size], in place.
void add_diagonal(const Tensor& sum, const Block& block);
/// x [..., T, D] times `basis` [D, D or fewer], or x itself if `basis` is undefined. An x that is stored with its
/// channels first keeps that layout.
Tensor rotated(const Tensor& x, const Tensor& basis);

/// Wraps one Eigenblock for each parameter block. A bias that shares the G of its layer's matrix (Piece::twin) may be
/// given with no values, and then takes the matrix's.
std::shared_ptr<const FittedCurvature> blockwise_curvature(std::vector<Eigenblock> blocks,
                                                           std::shared_ptr<const Selection> selection, Blocks kind);
/// Reads the blocks that a blockwise curvature's `store` wrote. Throws invalid_file.
std::vector<Eigenblock> read_eigenblocks(const Record& record, const Selection& selection, Blocks blocks);

/// The prior as a Posterior, with zero curvature. `lowrank` and `gp` subtract their low-rank corrections from it.
std::shared_ptr<const Posterior> prior_posterior(const std::shared_ptr<const Selection>& selection,
                                                 const Precision& prior, at::TensorOptions options);

/// The posterior with precision scale · H + prior, where `blocks` make up H, on the device and in the dtype of
/// `options`.
std::shared_ptr<const Posterior> blockwise_posterior(const std::vector<Eigenblock>& blocks,
                                                     std::shared_ptr<const Selection> selection, const Precision& prior,
                                                     double scale, at::TensorOptions options);

}  // namespace laplace::detail
