#pragma once

#include <laplace/options.h>

#include "fit/fit.h"
#include "jacobian/weights/last_layer.h"
#include "jacobian/weights/weight_survey.h"
#include "pass/pass.h"

namespace laplace::detail {

/// A fit's notes and warnings, split by whether they are saved.
struct FitNotes {
  Notes kept;     ///< About the network and the data. The archive stores them.
  Notes of_host;  ///< About this machine and process. They are not stored.
};

/// The start of a new fit: it runs the network on the first few rows to learn its inputs, its output and how it uses
/// the chosen weights. It fills those into a Fit, and refuses what cannot work before any long pass begins.
class Survey {
 public:
  /// Sets Fit::inputs and Fit::output, and configures `runner` to match. `runner` and `options` must outlive the
  /// survey.
  Survey(Runner& runner, const Slice& sample, const Options& options, const Hindsight& hindsight, Fit& fit,
         Notes& notes);

  /// Resolves Options::weights into parameter blocks. For Weights::largest_variance, `least_curved` holds the indices
  /// that the ranking pass chose; while it is empty, all the candidates are selected.
  [[nodiscard]] std::shared_ptr<const Selection> select(const Shape& least_curved, const Hindsight& hindsight,
                                                        Notes& notes) const;

  /// Index of the input that marks padding for Kronecker factors, or -1 if there is none or none is needed. `fit.mix`
  /// must be set. Throws invalid_argument if Options::mask names no input.
  [[nodiscard]] std::int64_t mask_input(const Fit& fit, Notes& notes) const;
  /// Warns of outputs that no chosen weight affects, of inputs far from zero, and of a network that cannot be saved.
  /// Also sets Fit::first_rows.
  void check(const Cost& cost, Fit& fit, FitNotes& notes) const;
  [[nodiscard]] bool has_last_layer() const { return !ending_.parameters.empty(); }

 private:
  [[nodiscard]] bool is_large() const { return inputs_.front()[0].numel() > 1 << 20; }
  /// Handles a last layer whose weight is tied to an embedding. A fast fit treats the embedding's use of it as
  /// constant; any other fit gets a warning about the cost.
  void settle_tie(Runner& runner, Notes& notes) const;

  const Runner& runner_;
  const Options& options_;
  Tensors inputs_;
  Ending ending_;
};

}  // namespace laplace::detail
