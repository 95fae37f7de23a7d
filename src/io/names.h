#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace laplace::detail {

/// Looks up a file's columns, tensors or classes by name. An exact match wins; otherwise letter case, spaces and
/// underscores are ignored, as by loose_key.
class NameIndex {
 public:
  /// `file` and `kind`, a word such as "column", are for messages.
  NameIndex(std::string file, std::string kind, std::vector<std::string> names);

  /// The index of `name`; nothing if it is absent. Throws invalid_data if several names match.
  [[nodiscard]] std::optional<std::size_t> find(const std::string& name) const;
  /// The index of each of `wanted`. Throws invalid_data, listing any that are missing; `use` is a phrase for that
  /// message, such as "for --target".
  [[nodiscard]] std::vector<std::size_t> find_all(const std::vector<std::string>& wanted, const std::string& use) const;
  /// The names, quoted for a message, as in "'a', 'b', 'c'".
  [[nodiscard]] std::string listed() const;

 private:
  std::string file_;
  std::string kind_;
  std::vector<std::string> names_;
  std::multimap<std::string, std::size_t> by_name_;
  std::multimap<std::string, std::size_t> by_key_;
};

}  // namespace laplace::detail
