#pragma once

#include <memory>
#include <vector>

#include "posterior/mixed/mix.h"

/// Several groups as one structure: each sees its own pieces, and their results add up.
namespace laplace::detail {

struct FittedGroup {
  Shape pieces;
  std::shared_ptr<const FittedCurvature> curvature;
};

std::unique_ptr<Fitter> mixed_fitter(const std::vector<Group>& groups, const FitSetup& setup);

std::shared_ptr<const FittedCurvature> mixed_curvature(std::vector<FittedGroup> groups,
                                                       std::shared_ptr<const Selection> selection);

/// The entries at `places`.
template <typename Item>
std::vector<Item> items_at(const std::vector<Item>& items, const Shape& places) {
  std::vector<Item> result;
  for (const auto place : places) {
    result.push_back(items[place]);
  }
  return result;
}

/// What a group with these pieces sees. A head may have nothing for it.
Jacobian within(Jacobian jacobian, const Shape& pieces);
std::optional<Head> within(Head head, const Shape& pieces);

}  // namespace laplace::detail
