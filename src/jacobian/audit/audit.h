#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/notes.h"
#include "jacobian/weights/selection.h"

namespace laplace::detail {

/// The exact paths that a network must take, beyond those that its ops call for.
struct Precautions {
  bool apart = false;             ///< Each example and each term is differentiated alone.
  std::set<std::size_t> dense{};  ///< The parameters that plain autograd differentiates.
};

/// A fast path disagreed with plain autograd. Whoever catches it does the work again with the precautions, or stops.
struct AuditFailure {
  Precautions precautions;
  std::string cause;

  /// Throws unsupported_network, for work that cannot be done again. `why` says what prevents that.
  [[noreturn]] void stop(std::string_view why) const;
};

/// How often work is tried before an AuditFailure stops it.
inline constexpr int most_attempts = 8;

/// How the network used its weights on one batch, for a parameter whose use the first rows did not show.
struct LaterUses {
  std::vector<Use> uses{};            ///< Without their tensors.
  std::vector<std::size_t> leaves{};  ///< The parameters that were used in a way that no rule covers.
};

/// How the warning starts that examples affect each other, and how it goes on if `obstacle` is the op to blame.
inline constexpr std::string_view mixing_topic =
    "the network's output for one example depends on the others in its batch";
std::string mixing_advice(const std::string& obstacle);

/// Whether some row of `a` is further from that of `b` than rounding explains. A NaN differs from nothing.
bool rows_differ(const Tensor& a, const Tensor& b, double tolerance);

/// Decides which batches are held against plain autograd, and keeps what the batches showed. Safe from many threads.
///
/// Batches are audited at even steps of the work. So is the first with each new sequence of ops, while a small
/// allowance lasts. Time is estimated from the arithmetic, so that the same fit audits the same batches.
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

  /// Whether to audit a batch with this ForwardPass::signature, if that takes `seconds`. Counts the batch.
  bool is_due(std::size_t signature, double seconds);
  /// Adds to the time that the work has taken.
  void add_work(double seconds);
  /// Adds to the time that audits have taken.
  void charge(double seconds);
  [[nodiscard]] Counts take_counts();

  /// Keeps the precautions for later batches, and throws AuditFailure.
  [[noreturn]] void fail(const Precautions& precautions, std::string cause);
  [[nodiscard]] bool keeps_apart() const;
  /// The selection's, with the precautions taken.
  [[nodiscard]] std::vector<Treatment> treatments(const Selection& selection) const;

  /// Keeps a warning for `report`: its `topic`, and then the other `words`. Only the first on each topic counts.
  void warn(std::string_view topic, std::string words);
  /// Passes on the warnings that have come since the last call, unless `notes` has one on their topic.
  void report(Notes& notes);

  /// Keeps the uses in a tap's run that do not fit the selection's pieces.
  void compare_uses(const Tap& tap, const Selection& selection, const std::function<std::vector<bool>()>& reached);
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
