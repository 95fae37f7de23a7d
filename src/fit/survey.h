#pragma once

#include <laplace/options.h>

#include "fit/fit.h"
#include "jacobian/weights/last_layer.h"
#include "jacobian/weights/weight_survey.h"
#include "pass/pass.h"

namespace laplace::detail {

/// Messages that an archive keeps, and those about the host that fits.
struct FitNotes {
  Notes kept;
  Notes of_host;
};

/// What the first rows of the data show. It fills in a Fit, and refuses what cannot be done before any real work.
class Survey {
 public:
  /// Finds the forms of the inputs and the output, and leaves the runner ready for the data.
  Survey(Runner& runner, const Slice& sample, const Options& options, const Hindsight& hindsight, Fit& fit,
         Notes& notes);

  /// Finds the selection. For Weights::largest_variance that is all the candidates, until `least_curved` are known.
  [[nodiscard]] std::shared_ptr<const Selection> select(const Shape& least_curved, const Hindsight& hindsight,
                                                        Notes& notes) const;

  /// Fit::mask_input, for a fit that has its mix. Throws invalid_argument.
  [[nodiscard]] std::int64_t mask_input(const Fit& fit, Notes& notes) const;
  /// Warns of outputs with no variance, and of a network that cannot be saved. Keeps the first rows.
  void check(const Cost& cost, Fit& fit, FitNotes& notes) const;
  [[nodiscard]] bool has_last_layer() const { return !ending_.parameters.empty(); }

 private:
  [[nodiscard]] bool is_large() const { return inputs_.front()[0].numel() > 1 << 20; }
  /// Unties a last layer from an embedding in a fast fit, and otherwise warns of the tie.
  void settle_tie(Runner& runner, Notes& notes) const;

  const Runner& runner_;
  const Options& options_;
  Tensors inputs_;
  Ending ending_;
};

}  // namespace laplace::detail
