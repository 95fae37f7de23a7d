#pragma once

#include <laplace/options.h>

#include <memory>
#include <string>
#include <vector>

#include "posterior/structures.h"

namespace laplace::detail {

/// Pieces that share one structure. The curvature between two groups is taken to be zero.
struct Group {
  const StructureKind* kind = nullptr;
  std::int64_t size = 0;  ///< Structure::size().
  Shape pieces{};         ///< Ascending.

  [[nodiscard]] FitSetup setup_within(FitSetup whole) const;
};

/// The structure of every piece. Most fits have one group.
struct Mix {
  std::vector<Group> groups{};
  std::int64_t largest_side = 0;  ///< Economy::largest_side.

  /// Throws invalid_argument for a pattern that matches no chosen parameter.
  static Mix choose(const Structure& structure, const FitSetup& setup, const std::vector<Parameter>& parameters);
  static Mix uniform(const StructureKind& kind, std::int64_t size, const Selection& selection);
  /// From the number of each piece's group. Groups with no piece are dropped.
  static Mix assign(std::vector<Group> groups, const Shape& group_of_pieces);

  /// The first structure with this property, or without it; null if there is none.
  [[nodiscard]] const StructureKind* find(bool StructureKind::* property, bool wanted = true) const;
  /// The one structure's, or "mixed".
  [[nodiscard]] std::string_view name() const;
  /// The structure that a piece really gets.
  [[nodiscard]] std::string_view name_at(const Selection& selection, std::int64_t piece) const;

  /// Sets `largest_side` if the whole Kronecker factors do not fit the budget, and the diagonals of the largest do.
  void economise(FitSetup setup);

  [[nodiscard]] Footprint footprint(const FitSetup& setup) const;
  [[nodiscard]] std::unique_ptr<Fitter> fitter(const FitSetup& setup) const;
  [[nodiscard]] std::shared_ptr<const FittedCurvature> read_curvature(
      const Record& record, const std::shared_ptr<const Selection>& selection) const;

  [[nodiscard]] Record store() const;
  /// Throws invalid_file.
  static Mix read(const Record& record, const Selection& selection);
};

inline bool takes_hessian(const Mix& mix) {
  return mix.groups.size() == 1 && mix.groups.front().kind->takes_hessian;
}

/// The first structure that the user named with this property, or without it; null if there is none.
const StructureKind* find_named(const Structure& structure, bool StructureKind::* property, bool wanted = true);

/// What Structure::automatic() stands for.
Mix richest_mix(const FitSetup& setup);

}  // namespace laplace::detail
