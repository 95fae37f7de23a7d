#pragma once

#include <optional>
#include <vector>

#include "posterior/blockwise/blockwise.h"

namespace laplace::detail {

/// The sums of a `kron` or `diag` fit.
struct BlockSums : CurvatureSums {
  /// The sums of one parameter block: its diagonal, or else the Kronecker factors that it needs. A bias has no A, and
  /// no G if it shares that of its layer's matrix.
  struct OfBlock {
    std::optional<RunningSum> diagonal{};
    std::optional<RunningSum> g{};          ///< Sum of g gᵀ: [O, O], or [O] if only its diagonal is kept.
    std::optional<RunningSum> a{};          ///< Sum of a aᵀ: [I, I], or [I].
    std::optional<RunningSum> positions{};  ///< The number of inputs that are summed in `a`.
  };

  BlockSums(const FitSetup& setup, Blocks kind);
  void for_each(const Visit& visit) override;

  std::vector<OfBlock> blocks;
};

/// What the estimators of `kron` and `diag` share. Each block is summed apart from the others, so in a fast fit the
/// last layer can take the exact root, which costs it no backward pass, while the layers below take the sampled one.
class BlockEstimator : public Estimator {
 public:
  explicit BlockEstimator(BlockSums& sums) : sums_(sums.blocks) {}
  void add_batch(const FitBatch& batch) override;

 protected:
  std::vector<BlockSums::OfBlock>& sums_;
};

/// The device and type in which a block's factors are computed. A last layer's are float64, since float32 rounding
/// would fill the softmax's null direction and the weakest features.
inline at::TensorOptions factor_options(const ParameterBlock& parameter_block, const FitSetup& setup) {
  return parameter_block.in_last_layer ? setup.options.dtype(at::kDouble) : setup.options;
}

}  // namespace laplace::detail
