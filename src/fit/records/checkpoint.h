#pragma once

#include <laplace/options.h>

#include <chrono>
#include <cstdint>
#include <optional>

#include "core/record.h"
#include "pass/pass.h"

namespace laplace::detail {

/// Keeps a fit's progress in a file, and takes it up again. A resumed pass reads its first rows once more, but only to
/// check that they are the ones in the sums.
class Checkpointer {
 public:
  /// Reads the file if there is one. Throws invalid_file if it is of another `source`.
  Checkpointer(const Checkpoint& settings, Record source, const Execution& execution);

  /// What earlier passes found; empty for a new fit.
  [[nodiscard]] Record stage() const { return saved_.part("stage"); }
  /// Throws invalid_file unless the file's fit had this form too.
  void require_form(const Record& form) const;

  /// Gives the sums that the pass starts with.
  Record begin_pass();
  /// Passes the rows that are not yet in the sums to `add`. Safe from many threads.
  Delivery see(const Slice& slice, const std::function<void(const Slice&)>& add, std::int64_t first_row_of_data);
  /// Throws invalid_file if the pass did not see the rows that the file and the earlier passes saw.
  void end_pass();

  /// True at once after a cancellation.
  [[nodiscard]] bool is_due() const;
  /// Throws io.
  void save(const Record& form, const Record& stage, const Record& sums);

 private:
  using Clock = std::chrono::steady_clock;

  /// Of some rows, in any order.
  struct Digest {
    std::int64_t rows = 0;
    std::uint64_t hash = 0;

    bool operator==(const Digest&) const = default;
  };

  static Digest digest_of(const Batch& batch);
  [[noreturn]] void refuse(std::string_view difference) const;

  Checkpoint settings_;
  Record source_;
  const Execution& execution_;
  Record saved_;
  Digest resumed_;  // the rows of this pass that the file's sums hold
  Digest seen_;
  Digest whole_;  // an earlier pass
  Clock::time_point saved_at_ = Clock::now();
};

}  // namespace laplace::detail
