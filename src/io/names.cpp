#include "io/names.h"

#include <iterator>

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
      by_name_.emplace(names_[i], i);
      by_key_.emplace(loose_key(names_[i]), i);
    }
  }
}

std::optional<std::size_t> NameIndex::find(const std::string& name) const {
  const auto [first, end] = by_name_.contains(name) ? by_name_.equal_range(name) : by_key_.equal_range(loose_key(name));
  if (std::distance(first, end) > 1) {
    fail(ErrorCode::invalid_data, "'{}': '{}' could mean {} {} or {}; give them different names", file_, name, kind_,
         first->second + 1, std::next(first)->second + 1);
  }
  return first == end ? std::nullopt : std::optional(first->second);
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
