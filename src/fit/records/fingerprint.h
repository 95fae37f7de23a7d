#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "core/ops.h"
#include "core/record.h"
#include "model/model.h"

namespace laplace::detail {

/// Tells whether a network still has the weights and buffers that were fitted, wherever they are now.
class Fingerprint {
 public:
  explicit Fingerprint(const Model& model);
  /// Throws invalid_file.
  explicit Fingerprint(const Record& record);

  /// Reads every value. Throws weights_changed, naming the first difference, with this `remedy`.
  void check(const Model& model, std::string_view remedy) const;
  /// Reads every value only if version counters, addresses or a sample of the values have changed since the last check.
  void check_quickly(const Model& model, const std::vector<Parameter>& parameters) const;
  /// Takes the network as it is now for the fitted one, as after a load that has checked the whole file.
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
  mutable std::atomic<std::uint64_t> glimpse_ = 0;
};

}  // namespace laplace::detail
