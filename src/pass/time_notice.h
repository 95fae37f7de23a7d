#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "core/notes.h"
#include "pass/schedule.h"

namespace laplace::detail {

/// Tells the user, at most once, that a job will take over a minute and what would shorten it. The message is a note,
/// or a warning beyond an hour. The first estimate comes from counting operations, and later ones from the clock.
class TimeNotice {
 public:
  struct Work {
    std::optional<std::int64_t> rows{};  ///< Rows in the data. If unknown, the notice gives the time for 1,000 rows.
    double passes_over_data = 1;
    double cubes = 0;      ///< Sum of side³ over the matrices that are factorised after the pass.
    std::string remedy{};  ///< Advice that ends the message.
  };

  /// Estimates the time from operation counts. Call it before a pass's first batch.
  void expect(const Cost& cost, const Demand& demand, at::Device device, Work work, Notes& notes);
  /// Estimates the time from the rate measured so far. Call it between batches.
  void observe(std::int64_t rows_done, Notes& notes);

 private:
  using Clock = std::chrono::steady_clock;

  void announce(double seconds_a_row, Notes& notes);

  Work work_;
  double backward_passes_ = 0;
  double seconds_at_end_ = 0;
  bool is_said_ = false;
  std::optional<Clock::time_point> started_;  // set after the first batch, whose warm-up would skew the rate
  std::int64_t rows_at_start_ = 0;
};

}  // namespace laplace::detail
