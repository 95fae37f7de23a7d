#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/notes.h"
#include "jacobian/weights/selection.h"

/// Spot checks of the factored Jacobian during fits and predictions. A network's ops do not show everything: its code
/// can read the batch's size, and a hook can change a backward pass. This header schedules the checks and keeps their
/// findings, and plain_check.h carries them out.
namespace laplace::detail {

/// Slower, exact ways to differentiate that a failed audit has shown a network to need.
struct Precautions {
  bool apart = false;             ///< Each example, and each of its output vectors, is differentiated alone.
  std::set<std::size_t> dense{};  ///< Indices of the parameters that get Treatment::dense: plain autograd.
};

/// Thrown when a batched or factored result disagrees with plain autograd. The catcher repeats the work with the
/// `precautions`, or calls `stop`. It is not a std::exception.
struct AuditFailure {
  Precautions precautions;
  std::string cause;  ///< What the audit found, in words for the user.

  /// Throws unsupported_network, for work that cannot be done again. `why` says what prevents that.
  [[noreturn]] void stop(std::string_view why) const;
};

/// How many times a fit or another call is tried before an AuditFailure becomes an error.
inline constexpr int most_attempts = 8;

/// How the network used its weights on one batch. It is kept when a batch shows a use that the first rows did not, as
/// on another branch, so that a restarted fit can cut its parameter blocks to suit.
struct LaterUses {
  std::vector<Use> uses{};            ///< Every use that reached the output, with Use::input cleared.
  std::vector<std::size_t> leaves{};  ///< The parameters that were used in a way that no rule covers.
};

/// The opening words of the warning that the examples of a batch affect each other.
inline constexpr std::string_view mixing_topic =
    "the network's output for one example depends on the others in its batch";
/// The words that follow mixing_topic. `obstacle` is the op to blame, or empty if that is unknown.
std::string mixing_advice(const std::string& obstacle);

/// Whether some row of `a` differs from that row of `b` by more than `tolerance`, relative to the norms of b's rows. A
/// row with a NaN never counts as different.
bool rows_differ(const Tensor& a, const Tensor& b, double tolerance);

/// Decides which batches are checked against plain autograd, and keeps the precautions and warnings that result. Safe
/// from many threads.
///
/// Audits are spread evenly, and take 1.5% of the work. The first batch with each new sequence of ops is audited too,
/// while an allowance of 20 ms lasts. Times are estimated from the arithmetic and not read from a clock, so that the
/// same fit audits the same batches.
class Audit {
 public:
  struct Counts {
    std::int64_t batches = 0;
    std::int64_t audited = 0;

    void add(const Counts& other) {
      batches += other.batches;
      audited += other.audited;
    }
  };

  /// Counts a batch, and says whether to audit it. `signature` is its ForwardPass::signature, and `seconds` the
  /// estimated time of the audit, which is taken from the budget if the answer is yes.
  bool is_due(std::size_t signature, double seconds);
  /// Reports `seconds` of ordinary work, a fixed fraction of which goes to the budget for audits.
  void add_work(double seconds);
  /// Takes `seconds` from the budget for audits, for checks beyond what is_due paid for.
  void charge(double seconds);
  /// Returns the counts since the last call, and resets them.
  [[nodiscard]] Counts take_counts();

  /// Keeps the precautions for later batches, and throws AuditFailure.
  [[noreturn]] void fail(const Precautions& precautions, std::string cause);
  /// Whether a failed audit has set Precautions::apart.
  [[nodiscard]] bool keeps_apart() const;
  /// Selection::treatments, with the chosen parameters in Precautions::dense changed to Treatment::dense.
  [[nodiscard]] std::vector<Treatment> treatments(const Selection& selection) const;

  /// True once for each `topic`: for a check that costs too much to repeat on every call.
  bool is_first_time(std::string_view topic);
  /// Queues a warning for `report`, whose text is `topic` followed by `words`. Later ones on that topic are dropped.
  void warn(std::string_view topic, std::string words);
  /// Passes on the warnings that have come since the last call, unless `notes` has one on their topic.
  void report(Notes& notes);

  /// Looks in the hooks' forward pass for uses of the weights that the selection's parameter blocks were not cut for,
  /// and keeps new ones for take_later_uses. `reached` gives Linearization::reached_layer_outputs, and is called only
  /// if needed.
  void compare_uses(const LayerHooks& hooks, const Selection& selection,
                    const std::function<std::vector<bool>()>& reached);
  /// Returns what compare_uses has kept since the last call.
  [[nodiscard]] std::vector<LaterUses> take_later_uses();

 private:
  mutable std::mutex mutex_;
  Precautions precautions_;
  Counts counts_;
  double credit_ = 0;
  double spent_on_new_ = 0;
  std::set<std::size_t> signatures_;
  std::set<std::string, std::less<>> topics_;
  std::vector<std::pair<std::string, std::string>> warnings_;
  std::set<std::tuple<std::size_t, std::int64_t, std::int64_t, int>> odd_uses_;
  std::vector<LaterUses> later_uses_;
};

}  // namespace laplace::detail
