#pragma once

#include <laplace/io.h>
#include <laplace/laplace.h>

#include <string>
#include <vector>

#include "flags/arguments.h"

namespace laplace::cli {

/// Names what predict writes.
class Results {
 public:
  /// `are_pairs` tells a reward model's two kinds of input apart. Throws invalid_argument if the flags ask for a result
  /// that there is not.
  Results(const Arguments& arguments, const Summary& summary, bool are_pairs);

  /// Whether the mutual information may be written without being asked for.
  [[nodiscard]] bool may_add_information(const PredictOptions& options) const {
    return options.fields.empty() && describes_terms(options);
  }
  [[nodiscard]] std::vector<Field> of(const Prediction& prediction, const PredictOptions& options) const;

 private:
  /// Whether there are the fields from class to mutual_information. Independent labels have them for every class.
  [[nodiscard]] bool describes_terms(const PredictOptions& options) const {
    return has_classes_ && (options.top == 0 || !has_independent_labels_);
  }
  void name_classes(Field& field) const;
  void name_top_classes(std::vector<Field>& fields) const;

  bool has_classes_;
  bool has_independent_labels_;
  bool has_noise_;
  std::int64_t outputs_;
  double level_;
  std::vector<std::string> classes_;
  std::vector<std::string> labels_;  ///< Of the outputs, if there are several.
  bool is_table_;
};

}  // namespace laplace::cli
