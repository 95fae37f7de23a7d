#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "jacobian/weights/selection.h"

namespace laplace::detail {

/// The diagonal precision of a Gaussian prior over a Selection.
struct Precision {
  std::vector<double> per_piece{};  ///< Geometric means, if per_weight is defined.
  Tensor per_weight{};              ///< float64 [|θ|] on the CPU, in piece order; or undefined.

  static Precision uniform(const Selection& selection, double value);
  static Precision of_weights(const Selection& selection, const Tensor& values);

  [[nodiscard]] bool is_uniform() const;
  [[nodiscard]] Precision scaled(double factor) const;
  /// The mean logarithm over the weights.
  [[nodiscard]] double mean_log(const Selection& selection) const;
  /// For each piece, float64 [1] or [its weights].
  [[nodiscard]] Tensors by_piece(const Selection& selection) const;
  /// float64 [|θ|].
  [[nodiscard]] Tensor by_weight(const Selection& selection) const;
};

/// What turns a curvature H into the precision scale · H + prior.
struct Hyperprior {
  Precision prior{};  ///< One value for each piece.
  double sigma = 1;   ///< The noise that gave the scale.
  double scale = 1;

  /// The root mean square change in log(prior / scale), with these `weights` on the pieces, plus that in log(scale).
  [[nodiscard]] double distance_to(const Hyperprior& other, const Tensor& weights) const;
  /// Whether the two precisions are multiples of each other.
  [[nodiscard]] bool is_multiple_of(const Hyperprior& other) const;

  [[nodiscard]] Record store() const;
  /// Throws invalid_file.
  static Hyperprior read(const Record& record, const Selection& selection);
};

/// The entry "precision", with one positive value for each piece. Throws invalid_file.
Precision read_precision(const Record& record, const Selection& selection);

}  // namespace laplace::detail
