#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "jacobian/weights/selection.h"

namespace laplace::detail {

/// The diagonal precision of the Gaussian prior over the chosen weights θ. It has one value for each parameter block
/// of a Selection, or one for each weight.
struct Precision {
  std::vector<double> per_block{};  ///< One value for each block: its geometric mean, if `per_weight` is defined.
  Tensor per_weight{};              ///< float64 [|θ|] on the CPU, block after block; or undefined.

  static Precision uniform(const Selection& selection, double value);
  /// Makes a precision for each weight from `values`, which is laid out as `per_weight` is.
  static Precision of_weights(const Selection& selection, const Tensor& values);

  [[nodiscard]] bool is_uniform() const;
  [[nodiscard]] Precision scaled(double factor) const;
  /// Mean of log(precision) over all the weights.
  [[nodiscard]] double mean_log(const Selection& selection) const;
  /// One float64 tensor for each block: [1] if its weights share a precision, or else [weights in the block].
  [[nodiscard]] Tensors by_block(const Selection& selection) const;
  /// The precision of every weight: float64 [|θ|].
  [[nodiscard]] Tensor by_weight(const Selection& selection) const;
};

/// The hyperparameters that turn a curvature H into the posterior precision scale · H + prior. The `sampled` structure
/// records those that its samples were drawn under.
struct Hyperprior {
  Precision prior{};  ///< One value for each parameter block, never one for each weight.
  double sigma = 1;   ///< The observation noise σ from which `scale` was computed.
  double scale = 1;   ///< See curvature_scale.

  /// How far apart two settings are: the root mean square difference in log(prior / scale) over the parameter blocks,
  /// weighted by `weights` [blocks], plus the absolute difference in log(scale).
  [[nodiscard]] double distance_to(const Hyperprior& other, const Tensor& weights) const;
  /// Whether the two posterior precisions differ only by a scalar factor, because prior / scale is equal in both.
  [[nodiscard]] bool is_multiple_of(const Hyperprior& other) const;

  [[nodiscard]] Record store() const;
  /// Throws invalid_file.
  static Hyperprior read(const Record& record, const Selection& selection);
};

/// Reads the record's entry "precision": one positive value for each parameter block. Throws invalid_file.
Precision read_precision(const Record& record, const Selection& selection);

}  // namespace laplace::detail
