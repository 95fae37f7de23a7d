#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "jacobian/forward/runner.h"

namespace laplace::detail {

/// The label that leaves a term out.
constexpr std::int64_t ignored_label = -100;

/// A batch's targets, checked and laid out as its output's terms.
struct Targets {
  Tensor values{};  ///< Class numbers, int64 [B, terms]; else float64 [B, terms, C]. 0 where they are left out.
  Tensor mask{};    ///< 1 or 0, float64 [B, terms, 1 or C]; undefined if nothing is left out.
  Tensor kept{};    ///< Whether a term has any target: bool [B, terms], on the CPU; undefined likewise.
};

/// A batch's targets as the user gave them, beside the output that they are for.
struct GivenTargets {
  Tensor values{};  ///< On the CPU.
  OutputForm form{};
  at::IntArrayRef output_shape{};
  std::int64_t first_row = 0;

  /// As [B, terms, C]. Throws invalid_data, ending in `remedy`, if their shape cannot stand for the output's.
  [[nodiscard]] Tensor one_for_each_output(std::string_view remedy) const;
  /// Throws invalid_data, with the row and the value, if `wrong` marks any of `checked`.
  void require_none(const Tensor& checked, const Tensor& wrong, std::string_view complaint) const;
};

/// Whether examples of the shape of `given` can stand for those of `wanted`: they differ in axes of size 1 only, or
/// `wanted` is the flattened example. Both shapes start with the axis of examples.
bool stands_for(at::IntArrayRef given, at::IntArrayRef wanted);

/// Marks the vectors along the axis that are not one 1 and otherwise 0.
Tensor breaks_one_hot(const Tensor& targets, std::int64_t axis);

/// The row and the value of the first element that `wrong` marks.
std::pair<std::int64_t, double> first_marked(const Tensor& values, const Tensor& wrong);

}  // namespace laplace::detail
