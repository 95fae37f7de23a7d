#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace laplace::detail {

/// One tensor among a network's outputs.
struct OutputChoice {
  std::string name;      ///< "logits", "1", or "hidden_states.0".
  std::string position;  ///< The same by position alone: "0", "1", "2.0".

  /// Item `index` of this tuple or dictionary. Without a key, it is named by its position.
  [[nodiscard]] OutputChoice child(std::size_t index, const std::string& key) const;
};

/// The one that `output` names, or the only one. Throws unsupported_network, listing the choices.
std::size_t pick_output(const std::vector<OutputChoice>& choices, const std::string& output);

}  // namespace laplace::detail
