#pragma once

#include <laplace/io.h>
#include <laplace/laplace.h>

#include <string>
#include <vector>

#include "arguments.h"

namespace laplace::cli {

/// Names what predict writes.
class Results {
 public:
  /// `are_pairs` tells a reward model's two kinds of input apart. Throws invalid_argument if the flags ask for a result
  /// that there is not.
  Results(const Arguments& arguments, const Summary& summary, bool are_pairs);

  [[nodiscard]] bool has_classes() const { return has_classes_; }
  [[nodiscard]] std::vector<Field> of(const Prediction& prediction, const PredictOptions& options) const;

 private:
  void name_classes(Field& field) const;

  bool has_classes_;
  bool has_noise_;
  std::int64_t outputs_;
  double level_;
  std::vector<std::string> classes_;
  std::vector<std::string> labels_;  ///< Of the outputs, if there are several.
  bool is_table_;
};

}  // namespace laplace::cli
