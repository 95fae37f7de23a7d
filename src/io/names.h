#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace laplace::detail {

/// Finds a file's columns, tensors or classes by name: as written, or else by loose_key.
class NameIndex {
 public:
  /// `kind` is a word such as "column".
  NameIndex(std::string file, std::string kind, std::vector<std::string> names);

  /// Throws invalid_data if several match.
  [[nodiscard]] std::optional<std::size_t> find(const std::string& name) const;
  /// Throws invalid_data, naming those that are missing. `use` is a phrase such as "for --target".
  [[nodiscard]] std::vector<std::size_t> find_all(const std::vector<std::string>& wanted, const std::string& use) const;
  /// "'a', 'b', 'c'".
  [[nodiscard]] std::string listed() const;

 private:
  std::string file_;
  std::string kind_;
  std::vector<std::string> names_;
  std::multimap<std::string, std::size_t> by_key_;
};

}  // namespace laplace::detail
