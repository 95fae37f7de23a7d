#include <utility>

#include "linalg/linalg.h"
#include "posterior/blockwise/blockwise.h"
#include "posterior/ekfac/ekfac.h"
#include "posterior/running_sum.h"

namespace laplace::detail {
namespace {

/// Sums the squares of the gradients in the eigenbasis, as "P/values".
class MomentEstimator : public Estimator {
 public:
  MomentEstimator(const FitSetup& setup, const std::vector<Eigenblock>& bases) : bases_(bases) {
    for (const auto& piece : setup.selection->pieces) {
      sums_.emplace_back(Shape{piece.count()}, setup.options);
    }
  }

  void add(const Jacobian& jacobian) override {
    for (std::size_t i = 0; i < bases_.size(); ++i) {
      const auto& block = jacobian.blocks[i];
      if (!bases_[i].left_vectors.defined() || block.form == Block::Form::zero) {
        continue;
      }
      const auto left = bases_[i].left_vectors.to(jacobian.options);
      add_diagonal(sums_[i].next(),
                   block.form == Block::Form::outer
                       ? block.with(rotated(block.g, left), rotated(block.a(), bases_[i].right_vectors))
                       : Block::plain(rotated(to_dense(block), left)));
    }
  }

  void add_head(const Head& head, const Cotangents& root) override {
    for (const auto piece : {head.weight, head.bias}) {
      if (piece < 0) {
        continue;
      }
      const auto& basis = bases_[piece];
      const auto squares = root.squares(basis.left_vectors.to(at::kDouble)).to(sums_[piece].dtype());
      sums_[piece].next().add_(
          piece == head.bias ? squares.sum(0)
                             : linalg::matmul(squares.t(), rotated(head.a, basis.right_vectors).square()).reshape(-1));
    }
  }

  Record take_sums() override {
    Record sums;
    for (std::size_t i = 0; i < bases_.size(); ++i) {
      if (bases_[i].left_vectors.defined()) {
        sums.put(text("{}/values", i), sums_[i].take());
      }
    }
    return sums;
  }

 private:
  const std::vector<Eigenblock>& bases_;
  std::vector<RunningSum> sums_;
};

class EkfacFitter : public Fitter {
 public:
  explicit EkfacFitter(FitSetup setup) : setup_(std::move(setup)), kron_(blockwise_fitter(setup_, Blocks::kronecker)) {}

  [[nodiscard]] std::unique_ptr<Estimator> estimator() const override {
    return bases_.empty() ? kron_->estimator() : std::make_unique<MomentEstimator>(setup_, bases_);
  }

  std::shared_ptr<const FittedCurvature> end_pass(Record sums, Notes& notes) override {
    if (bases_.empty()) {
      restore(kron_->end_pass(std::move(sums), notes)->store());
      return nullptr;
    }
    auto blocks = read_eigenblocks(factors_, *setup_.selection, Blocks::kronecker);
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      if (auto& block = blocks[i]; block.left_vectors.defined()) {
        const auto values = sums.take(text("{}/values", i), {setup_.selection->pieces[i].count()});
        block = {.left_values = values.to(at::kCPU, setup_.options.dtype().toScalarType()),
                 .left_vectors = block.left_vectors,
                 .right_vectors = block.right_vectors};
      }
    }
    return blockwise_curvature(std::move(blocks), setup_.selection, Blocks::corrected);
  }

  [[nodiscard]] Record state() const override { return factors_; }

  void restore(const Record& state) override {
    factors_ = state;
    bases_ = state.values().empty() ? std::vector<Eigenblock>()
                                    : read_eigenblocks(state, *setup_.selection, Blocks::kronecker);
    for (auto& basis : bases_) {
      const auto& left = basis.left_vectors;
      const auto& right = basis.right_vectors;
      basis = {.left_vectors = left.defined() ? left.to(setup_.options.device()) : left,
               .right_vectors = right.defined() ? right.to(setup_.options) : right};
    }
  }

 private:
  FitSetup setup_;
  std::unique_ptr<Fitter> kron_;
  Record factors_;                 // what the first pass found
  std::vector<Eigenblock> bases_;  // their eigenvectors, on the device
};

}  // namespace

Footprint ekfac_footprint(const FitSetup& setup) {
  const auto moments = blockwise_footprint(setup, Blocks::diagonal);
  auto result = blockwise_footprint(setup, Blocks::kronecker);
  result.estimator = std::max(result.estimator, moments.estimator);
  result.peak += moments.peak;
  return result;
}

std::unique_ptr<Fitter> ekfac_fitter(const FitSetup& setup) {
  return std::make_unique<EkfacFitter>(setup);
}

}  // namespace laplace::detail
