#pragma once

#include <memory>
#include <vector>

#include "posterior/mixed/mix.h"

/// Presents the groups of a Mix as a single structure, with the curvature H = blockdiag(H₁, H₂, …). Each group is
/// fitted on its own parameter blocks, and the groups' variances and log determinants add up.
namespace laplace::detail {

struct MixedSums : CurvatureSums {
  void for_each(const Visit& visit) override;

  std::vector<std::unique_ptr<CurvatureSums>> groups;  ///< Null for a group that needs no more passes.
};

/// One group's curvature, with the indices of its parameter blocks in the whole Selection.
struct FittedGroup {
  Shape parameter_blocks;
  std::shared_ptr<const FittedCurvature> curvature;
};

std::unique_ptr<Fitter> mixed_fitter(const std::vector<Group>& groups, const FitSetup& setup);

std::shared_ptr<const FittedCurvature> mixed_curvature(std::vector<FittedGroup> groups,
                                                       std::shared_ptr<const Selection> selection);

/// The entries of `items` at the indices in `places`.
template <typename Item>
std::vector<Item> items_at(const std::vector<Item>& items, const Shape& places) {
  std::vector<Item> result;
  for (const auto place : places) {
    result.push_back(items[place]);
  }
  return result;
}

/// Keeps only the Jacobian's blocks whose indices are in `parameter_blocks`.
Jacobian within(Jacobian jacobian, const Shape& parameter_blocks);
/// Renumbers a last layer's weight and bias by their place in `parameter_blocks`. Empty if neither is among them.
std::optional<Head> within(Head head, const Shape& parameter_blocks);

}  // namespace laplace::detail
