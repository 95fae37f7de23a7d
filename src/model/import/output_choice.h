#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace laplace::detail {

/// One tensor among the tuples and dictionaries that a network returns. The library works with a single output, so the
/// importers list the choices, and the user names one.
struct OutputChoice {
  std::string name;      ///< The path by keys where there are any: "logits", "1" or "hidden_states.0".
  std::string position;  ///< The path by indices alone: "0", "1" or "2.0".

  /// Item `index` of this tuple or dictionary. Without a key, it is named by its position.
  [[nodiscard]] OutputChoice child(std::size_t index, const std::string& key) const;
};

/// Index of the choice whose name or position is `output`, or of the only choice if `output` is empty. Otherwise throws
/// unsupported_network, listing the choices.
std::size_t pick_output(const std::vector<OutputChoice>& choices, const std::string& output);

}  // namespace laplace::detail
