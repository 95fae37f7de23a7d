#include <utility>

#include "linalg/linalg.h"
#include "posterior/blockwise/blockwise.h"
#include "posterior/diag/diag.h"
#include "posterior/ekfac/ekfac.h"
#include "posterior/kron/kron.h"

namespace laplace::detail {
namespace {

/// The sums of the second pass: the squared gradients in the eigenbasis, for each parameter block that has factors.
struct EigenvalueSums : CurvatureSums {
  explicit EigenvalueSums(const FitSetup& setup) : parameter_blocks(setup.selection->parameter_blocks) {
    for (const auto& parameter_block : parameter_blocks) {
      values.emplace_back(Shape{parameter_block.count()}, setup.options);
    }
  }

  void for_each(const Visit& visit) override {
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (has_factors(parameter_blocks[i])) {
        visit(text("{}/values", i), values[i]);
      }
    }
  }

  const std::vector<ParameterBlock>& parameter_blocks;
  std::vector<RunningSum> values;
};

class EigenvalueEstimator : public Estimator {
 public:
  EigenvalueEstimator(const std::vector<Eigenblock>& bases, EigenvalueSums& sums) : bases_(bases), sums_(sums.values) {}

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
    for (const auto parameter_block : {head.weight, head.bias}) {
      if (parameter_block < 0) {
        continue;
      }
      const auto& basis = bases_[parameter_block];
      const auto squares = root.squares(basis.left_vectors.to(at::kDouble)).to(sums_[parameter_block].dtype());
      sums_[parameter_block].next().add_(
          parameter_block == head.bias
              ? squares.sum(0)
              : linalg::matmul(squares.t(), rotated(head.a, basis.right_vectors).square()).reshape(-1));
    }
  }

 private:
  const std::vector<Eigenblock>& bases_;
  std::vector<RunningSum>& sums_;
};

class EkfacFitter : public Fitter {
 public:
  explicit EkfacFitter(FitSetup setup) : setup_(std::move(setup)), kron_(kron_fitter(setup_)) {}

  [[nodiscard]] std::unique_ptr<CurvatureSums> empty_sums() const override {
    return bases_.empty() ? kron_->empty_sums() : std::make_unique<EigenvalueSums>(setup_);
  }

  [[nodiscard]] std::unique_ptr<Estimator> estimator(CurvatureSums& sums) const override {
    return bases_.empty() ? kron_->estimator(sums)
                          : std::make_unique<EigenvalueEstimator>(bases_, sums.as<EigenvalueSums>());
  }

  std::shared_ptr<const FittedCurvature> end_pass(CurvatureSums& sums, Notes& notes) override {
    if (bases_.empty()) {
      restore(kron_->end_pass(sums, notes)->store());
      return nullptr;
    }
    auto blocks = read_eigenblocks(factors_, *setup_.selection, Blocks::kronecker);
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      if (auto& block = blocks[i]; block.left_vectors.defined()) {
        const auto values = sums.as<EigenvalueSums>().values[i].take();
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
  const auto moments = diag_footprint(setup);
  auto result = kron_footprint(setup);
  result.estimator = std::max(result.estimator, moments.estimator);
  result.peak += moments.peak;
  return result;
}

std::unique_ptr<Fitter> ekfac_fitter(const FitSetup& setup) {
  return std::make_unique<EkfacFitter>(setup);
}

}  // namespace laplace::detail
