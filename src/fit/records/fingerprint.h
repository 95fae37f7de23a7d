#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "core/ops.h"
#include "core/record.h"
#include "model/model.h"

namespace laplace::detail {

/// Hashes of a network's parameters and buffers at the time of a fit. A posterior holds only for those values, so later
/// calls check the network against them. Moving the network to another device does not count as a change.
class Fingerprint {
 public:
  explicit Fingerprint(const Model& model);
  /// Reads what `store` wrote. Throws invalid_file.
  explicit Fingerprint(const Record& record);

  /// Hashes every value. Throws weights_changed, naming the first difference and ending with `remedy`.
  void check(const Model& model, std::string_view remedy) const;
  /// A cheap `check` for every call: it hashes all values only if version counters, addresses or a sample of the values
  /// have changed since the last check. `parameters` are the model's.
  void check_quickly(const Model& model, const std::vector<Parameter>& parameters) const;
  /// Marks the network's present state as checked without hashing it all, as after a load that has verified the file.
  void trust(const Model& model) const;

  [[nodiscard]] Record store() const;

 private:
  struct Entry {
    std::string name;
    std::string form;  // such as "float32 [3, 4]"
    std::uint64_t hash = 0;
  };

  std::vector<Entry> parameters_;
  std::vector<Entry> buffers_;
  mutable std::atomic<std::uint64_t> glimpse_ = 0;  // hash of what check_quickly looks at, as of the last check
};

}  // namespace laplace::detail
