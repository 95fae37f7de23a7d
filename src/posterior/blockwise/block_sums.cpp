#include "posterior/blockwise/block_sums.h"

#include <utility>

#include "posterior/blockwise/factors.h"

namespace laplace::detail {

BlockSums::BlockSums(const FitSetup& setup, Blocks kind) {
  for (const auto& parameter_block : setup.selection->parameter_blocks) {
    auto& own = blocks.emplace_back();
    if (!is_factored(parameter_block, kind)) {
      own.diagonal.emplace(Shape{parameter_block.count()}, setup.options);
      continue;
    }
    const auto [g, a] = factor_forms(parameter_block, setup.economy);
    if (parameter_block.layer_matrix < 0) {
      own.g.emplace(g.shape(), factor_options(parameter_block, setup));
    }
    if (parameter_block.role == ParameterBlock::Role::matrix) {
      own.a.emplace(a.shape(), setup.options);
      own.positions.emplace(Shape(), setup.options.dtype(at::kDouble));
    }
  }
}

void BlockSums::for_each(const Visit& visit) {
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    auto& own = blocks[i];
    for (const auto& [name, sum] : {std::pair("diagonal", &own.diagonal), std::pair("g", &own.g),
                                    std::pair("a", &own.a), std::pair("positions", &own.positions)}) {
      if (sum->has_value()) {
        visit(text("{}/{}", i, name), **sum);
      }
    }
  }
}

void BlockEstimator::add_batch(const FitBatch& batch) {
  const auto head = batch.unsampled_root != nullptr ? batch.linearization.final_head() : std::nullopt;
  if (!head) {
    Estimator::add_batch(batch);
    return;
  }
  batch.linearization.pull_back(batch.root, [&](Jacobian jacobian) {
    batch.has_added = true;
    jacobian.first_row = batch.first_row;
    add(without(std::move(jacobian), *head));
  });
  add_head(*head, *batch.unsampled_root);
}

}  // namespace laplace::detail
