#include <algorithm>
#include <utility>

#include "posterior/blockwise/block_covariance.h"
#include "posterior/blockwise/blockwise.h"

namespace laplace::detail {
namespace {

class BlockwisePosterior : public Posterior {
 public:
  BlockwisePosterior(std::vector<BlockCovariance> parameter_blocks, std::shared_ptr<const Selection> selection)
      : selection_(std::move(selection)), parameter_blocks_(std::move(parameter_blocks)) {}

  [[nodiscard]] at::Device device() const override { return parameter_blocks_.front().options().device(); }

  [[nodiscard]] Tensor variance(const Jacobian& jacobian, Multipliers multipliers) const override {
    auto sum = at::zeros({std::ssize(multipliers), jacobian.rows, jacobian.columns}, jacobian.options);
    for_each_rotated(jacobian, [&](const BlockCovariance& parameter_block, const BlockCovariance::Rotated& gradients) {
      accumulate(sum, parameter_block.variance(gradients, multipliers));
    });
    return sum;
  }

  [[nodiscard]] Tensor covariance(const Jacobian& jacobian, std::int64_t group, double multiplier) const override {
    auto sum = at::zeros({jacobian.rows * jacobian.columns / group, group, group}, jacobian.options);
    for_each_rotated(jacobian, [&](const BlockCovariance& parameter_block, const BlockCovariance::Rotated& gradients) {
      accumulate(sum, parameter_block.covariance(gradients, group, multiplier));
    });
    return sum;
  }

  [[nodiscard]] std::shared_ptr<const Posterior> for_multipliers(Multipliers multipliers, double bytes) const override {
    auto parameter_blocks = parameter_blocks_;
    for (auto& parameter_block : parameter_blocks) {
      if (const auto needed = parameter_block.bytes_for(multipliers); needed <= bytes) {
        parameter_block.keep_weights(multipliers);
        bytes -= needed;
      }
    }
    return std::make_shared<BlockwisePosterior>(std::move(parameter_blocks), selection_);
  }

  [[nodiscard]] bool takes_head() const override { return true; }
  [[nodiscard]] bool separates_blocks() const override { return true; }
  [[nodiscard]] bool separates_outputs() const override {
    return std::ranges::all_of(parameter_blocks_, &BlockCovariance::separates_outputs);
  }

  [[nodiscard]] Tensor head_variance(const Head& head, Multipliers multipliers) const override {
    return over_head(head, multipliers,
                     [](const BlockCovariance& parameter_block, const Tensor& squares, double multiplier) {
                       return parameter_block.output_variances(squares, multiplier);
                     });
  }

  [[nodiscard]] Tensor head_variance_at(const Head& head, const Tensor& outputs,
                                        Multipliers multipliers) const override {
    return over_head(head, multipliers,
                     [&](const BlockCovariance& parameter_block, const Tensor& squares, double multiplier) {
                       return parameter_block.output_variances_at(squares, outputs, multiplier);
                     });
  }

  [[nodiscard]] Tensor head_covariance(const Head& head, double multiplier) const override {
    return over_head(head, {&multiplier, 1},
                     [](const BlockCovariance& parameter_block, const Tensor& squares, double own) {
                       return parameter_block.output_covariances(squares, own);
                     })[0];
  }

  [[nodiscard]] Tensor times_root(const Tensor& noise) const override { return times_power(noise, 0.5); }
  [[nodiscard]] Tensor solve(const Tensor& vectors) const override { return times_power(vectors, 1); }
  [[nodiscard]] Tensor squared_norms(const Tensor& vectors) const override {
    return times_power(vectors, -0.5).square().sum(1, /*keepdim=*/false, at::kDouble);
  }

 private:
  template <typename Visit>
  void for_each_rotated(const Jacobian& jacobian, const Visit& visit) const {
    BlockCovariance::RotatedCotangents latest;
    for (std::int64_t i = 0; i < std::ssize(parameter_blocks_); ++i) {
      if (selection_->parameter_blocks[i].layer_matrix !=
          i - 1) {  // only the bias that follows a matrix has the same eigenvectors
        latest = {};
      }
      if (const auto& block = jacobian.blocks[i]; block.form != Block::Form::zero) {
        visit(parameter_blocks_[i], parameter_blocks_[i].rotate(block, latest, jacobian.memo.get()));
      }
    }
  }

  /// The sum of what `share` gives for the head's weight and for its bias: [multipliers, rows, ...].
  template <typename Share>
  [[nodiscard]] Tensor over_head(const Head& head, Multipliers multipliers, const Share& share) const {
    const auto squares = head.weight >= 0 ? parameter_blocks_[head.weight].input_squares(head.a) : Tensor();
    Tensors each;
    for (const auto multiplier : multipliers) {
      auto sum = head.weight >= 0 ? share(parameter_blocks_[head.weight], squares, multiplier) : Tensor();
      if (head.bias >= 0) {
        const auto own = share(parameter_blocks_[head.bias], Tensor(), multiplier);
        auto shape = own.sizes().vec();
        shape[0] = head.rows;
        accumulate(sum, own.expand(shape));
      }
      each.push_back(sum.unsqueeze(0));
    }
    return join(each, 0);
  }

  /// Each row times P to the power of −`exponent`.
  [[nodiscard]] Tensor times_power(const Tensor& vectors, double exponent) const {
    auto rows = split_by_block(vectors.to(parameter_blocks_.front().options()), *selection_);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      rows[i] = parameter_blocks_[i].times_power(rows[i], exponent);
    }
    return join(rows, 1);
  }

  std::shared_ptr<const Selection> selection_;
  std::vector<BlockCovariance> parameter_blocks_;
};

}  // namespace

std::shared_ptr<const Posterior> blockwise_posterior(const std::vector<Eigenblock>& blocks,
                                                     std::shared_ptr<const Selection> selection, const Precision& prior,
                                                     double scale, at::TensorOptions options) {
  const auto priors = prior.by_block(*selection);
  std::vector<BlockCovariance> parameter_blocks;
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const auto& block = blocks[i];
    const bool is_product = block.left_vectors.defined() || block.right_values.defined();
    parameter_blocks.emplace_back(block, is_product ? selection->parameter_blocks[i].features : 1, priors[i], scale,
                                  options);
  }
  return std::make_shared<BlockwisePosterior>(std::move(parameter_blocks), std::move(selection));
}

}  // namespace laplace::detail
