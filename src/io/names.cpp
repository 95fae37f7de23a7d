#include "io/names.h"

#include "core/text.h"
#include "io/encoding.h"

namespace laplace::detail {
namespace {

std::string quoted_list(const std::vector<std::string>& names) {
  std::vector<std::string> items;
  for (const auto& name : names) {
    if (!name.empty()) {
      items.push_back(text("'{:.60}'", to_utf8(name)));
    }
  }
  return items.empty() ? "none" : list_text(items);
}

}  // namespace

NameIndex::NameIndex(std::string file, std::string kind, std::vector<std::string> names)
    : file_(std::move(file)), kind_(std::move(kind)), names_(std::move(names)) {
  for (std::size_t i = 0; i < names_.size(); ++i) {
    if (!names_[i].empty()) {
      by_key_.emplace(loose_key(names_[i]), i);
    }
  }
}

std::optional<std::size_t> NameIndex::find(const std::string& name) const {
  std::vector<std::size_t> exact;
  std::vector<std::size_t> loose;
  for (auto [entry, end] = by_key_.equal_range(loose_key(name)); entry != end; ++entry) {
    (names_[entry->second] == name ? exact : loose).push_back(entry->second);
  }
  const auto& found = exact.empty() ? loose : exact;
  if (found.size() > 1) {
    fail(ErrorCode::invalid_data, "'{}': '{}' could mean {} {} or {}; give them different names", file_, name, kind_,
         found[0] + 1, found[1] + 1);
  }
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

std::vector<std::size_t> NameIndex::find_all(const std::vector<std::string>& wanted, const std::string& use) const {
  std::vector<std::size_t> positions;
  std::vector<std::string> missing;
  for (const auto& name : wanted) {
    if (const auto position = find(name)) {
      positions.push_back(*position);
    } else {
      missing.push_back(name);
    }
  }
  if (!missing.empty()) {
    fail(ErrorCode::invalid_data, "'{}' has no {} {} {}. It has {}", file_, kind_, quoted_list(missing), use, listed());
  }
  return positions;
}

std::string NameIndex::listed() const {
  return quoted_list(names_);
}

}  // namespace laplace::detail
