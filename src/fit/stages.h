#pragma once

#include <laplace/options.h>

#include <memory>
#include <optional>

#include "fit/summing.h"
#include "fit/survey.h"
#include "pass/time_notice.h"

namespace laplace::detail {

/// What each pass of a fit is for, and what follows from its sums. In order, and each only if it is needed: the loss
/// alone, for the noise's ratios or to count the rows; a diagonal, to rank the weights; the structure's own passes.
class Stages {
 public:
  /// With an `earlier` fit, its forms are kept, and its curvature, if it has one, is added to.
  Stages(Runner& runner, const Options& options, const Fit* earlier, Hindsight hindsight = {});

  void name_after(const Data::Description& data) { fit_.names = data; }
  /// Learns the network from the first of `rows` rows.
  void survey(const Slice& sample, std::optional<std::int64_t> rows);
  /// Prepares the first pass, or the one that `state` was taken in.
  void begin(const Record& state);

  [[nodiscard]] const Fit& fit() const { return fit_; }
  [[nodiscard]] bool is_update() const { return earlier_ != nullptr; }
  [[nodiscard]] Summing::Task task() const;
  /// How many random rows the next pass reads; 0 for all.
  [[nodiscard]] std::int64_t subset_size() const;
  /// Between a pass's batches.
  void observe(std::int64_t rows_done) { notice_.observe(rows_done, notes_.of_host); }
  /// After a pass, or one that failed: adds the uses of the weights that its rows showed and the first ones did not to
  /// `hindsight`. Returns the parameters that would then have other Kronecker factors.
  std::vector<std::string> learn_later_uses(Hindsight& hindsight);
  /// For parameters that learn_later_uses gave, if the fit cannot start again.
  void warn_of_later_uses(const std::vector<std::string>& names);

  /// Only a leader's fitter sees the sums. The others must then restore_fitter.
  void end_pass(Record sums, bool is_leader);
  [[nodiscard]] bool is_done() const { return fit_.curvature != nullptr; }
  Fit result() &&;

  [[nodiscard]] Record state() const;
  [[nodiscard]] Record fitter_state() const;
  void restore_fitter(const Record& state);

 private:
  enum class Stage : std::uint8_t { loss, ranking, curvature };

  [[nodiscard]] Stage stage_after(std::optional<Stage> done) const;
  [[nodiscard]] FitSetup setup(const Cost& cost) const;
  void prepare();
  [[nodiscard]] std::string remedy_for_time(const Cost& cost) const;
  void take_totals(const Record& sums);

  Runner& runner_;
  const Options& options_;
  const Fit* earlier_;
  Hindsight hindsight_;
  std::vector<std::shared_ptr<Audit>> audits_;  // one for each worker
  std::vector<std::string> later_paths_;        // Selection::paths, as all the rows show them
  bool has_only_probabilities_ = false;
  FitNotes notes_;
  Fit fit_;
  std::optional<Slice> sample_;
  std::optional<std::int64_t> expected_rows_;
  std::optional<Survey> survey_;
  Stage stage_ = Stage::curvature;
  Shape least_curved_;
  std::unique_ptr<Fitter> fitter_;
  Demand demand_;
  TimeNotice notice_;
  Totals totals_;
};

}  // namespace laplace::detail
