#pragma once

#include <laplace/options.h>

#include <memory>
#include <string>
#include <vector>

#include "posterior/structures.h"

namespace laplace::detail {

/// The parameter blocks that are fitted together under one structure. The curvature between two
/// groups is taken to be zero.
struct Group {
  const StructureKind* kind = nullptr;
  std::int64_t size = 0;     ///< Structure::size(), such as the rank of `lowrank`.
  Shape parameter_blocks{};  ///< Indices into Selection::parameter_blocks, ascending.

  /// Narrows the whole fit's setup to this group's weights and size.
  [[nodiscard]] FitSetup setup_within(FitSetup whole) const;
};

/// Assigns a structure to every parameter block of a fit, so that the curvature is block diagonal with one block for
/// each Group. A fit reaches its structures through this type. Most fits have a single group; mixed.h combines several.
struct Mix {
  std::vector<Group> groups{};
  std::int64_t largest_side = 0;  ///< The Economy::largest_side that `economise` chose; 0 for no limit.

  /// Resolves the user's Structure, with its name patterns or `auto`, against the chosen weights. Throws
  /// invalid_argument for a pattern that matches no chosen parameter that is still unassigned.
  static Mix choose(const Structure& structure, const FitSetup& setup, const std::vector<Parameter>& parameters);
  /// A single group with all the parameter blocks.
  static Mix uniform(const StructureKind& kind, std::int64_t size, const Selection& selection);
  /// Puts parameter block i into groups[group_of_blocks[i]], and drops the groups that stay empty.
  static Mix assign(std::vector<Group> groups, const Shape& group_of_blocks);

  /// The structure of the first group whose flag `property` equals `wanted`, or null if there is none.
  [[nodiscard]] const StructureKind* find(bool StructureKind::* property, bool wanted = true) const;
  /// The structure's name if there is one group, and otherwise "mixed".
  [[nodiscard]] std::string_view name() const;
  /// Name of the structure that parameter block `parameter_block` really gets: its group's, or "diag" where that does
  /// not apply.
  [[nodiscard]] std::string_view name_at(const Selection& selection, std::int64_t parameter_block) const;

  /// If the fit exceeds the memory budget, lowers `largest_side` until it fits, so that the largest Kronecker factors
  /// keep only their diagonals. Sets no limit if even that is not enough.
  void economise(FitSetup setup);

  [[nodiscard]] Footprint footprint(const FitSetup& setup) const;
  [[nodiscard]] std::unique_ptr<Fitter> fitter(const FitSetup& setup) const;
  [[nodiscard]] std::shared_ptr<const FittedCurvature> read_curvature(
      const Record& record, const std::shared_ptr<const Selection>& selection) const;

  [[nodiscard]] Record store() const;
  /// Reads what `store` wrote. Throws invalid_file, also for a structure that this version does not know.
  static Mix read(const Record& record, const Selection& selection);
};

/// Whether the mix can be fitted with the true Hessian, which requires a single group.
inline bool takes_hessian(const Mix& mix) {
  return mix.groups.size() == 1 && mix.groups.front().kind->takes_hessian;
}

/// The first structure named in `structure` whose flag `property` equals `wanted`, or null. Unlike Mix::find it needs
/// no network, so options can be checked before any data is read.
const StructureKind* find_named(const Structure& structure, bool StructureKind::* property, bool wanted = true);

/// Resolves Structure::automatic() to the most detailed single-pass mix that fits in three quarters of the memory
/// budget. That is `full` if possible. Otherwise layers are raised from `diag` to `kron` and then into one `full`
/// group: the last layer first, then the others from the smallest. `full` gets at most 8,192 weights, and none of a
/// fast fit's sampled curvature.
Mix richest_mix(const FitSetup& setup);

}  // namespace laplace::detail
