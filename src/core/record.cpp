#include "core/record.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"

namespace laplace::detail {

void Record::put(const std::string& key, Value value) {
  values_.insert_or_assign(key, std::move(value));
}

void Record::put_part(const std::string& prefix, const Record& part) {
  for (const auto& [key, value] : part.values_) {
    put(text("{}/{}", prefix, key), value);
  }
}

void Record::require(bool valid, const std::string& key) const {
  if (!valid) {
    fail(ErrorCode::invalid_file, "its entry '{}{}' is missing or not valid", place_, key);
  }
}

template <typename T>
const T& Record::get(const std::string& key) const {
  const auto found = values_.find(key);
  require(found != values_.end() && std::holds_alternative<T>(found->second), key);
  return std::get<T>(found->second);
}

const Record::Integers& Record::integers(const std::string& key) const {
  return get<Integers>(key);
}
const Record::Reals& Record::reals(const std::string& key) const {
  return get<Reals>(key);
}
const Record::Strings& Record::strings(const std::string& key) const {
  return get<Strings>(key);
}
const at::Tensor& Record::tensor(const std::string& key) const {
  return get<at::Tensor>(key);
}

const at::Tensor& Record::tensor(const std::string& key, at::IntArrayRef shape) const {
  const auto& value = tensor(key);
  const auto fits = [](std::int64_t size, std::int64_t wanted) { return wanted == -1 || size == wanted; };
  require(value.is_floating_point() && std::ranges::equal(value.sizes(), shape, fits), key);
  return value;
}

const at::Tensor& Record::tensor(const std::string& key, at::IntArrayRef shape, double least, double most) const {
  const auto& value = tensor(key, shape);
  require(value.numel() > 0, key);
  const auto [low, high] = value.aminmax();
  require(low.item<double>() >= least && high.item<double>() <= most, key);
  return value;
}

std::int64_t Record::integer(const std::string& key, std::int64_t least, std::int64_t most) const {
  const auto& list = integers(key);
  require(list.size() == 1 && list[0] >= least && list[0] <= most, key);
  return list[0];
}

double Record::real(const std::string& key) const {
  const auto& list = reals(key);
  require(list.size() == 1 && std::isfinite(list[0]), key);
  return list[0];
}

const std::string& Record::string(const std::string& key) const {
  const auto& list = strings(key);
  require(list.size() == 1, key);
  return list[0];
}

Record Record::part(const std::string& prefix) const {
  const auto start = prefix + "/";
  Record result;
  result.place_ = place_ + start;
  for (auto entry = values_.lower_bound(start); entry != values_.end() && entry->first.starts_with(start); ++entry) {
    result.values_.emplace(entry->first.substr(start.size()), entry->second);
  }
  return result;
}

Record Record::take_part(const std::string& prefix) {
  auto result = part(prefix);
  std::erase_if(values_, [start = prefix + "/"](const auto& entry) { return entry.first.starts_with(start); });
  return result;
}

void Record::add(const Record& other) {
  for (const auto& entry : other.values_) {
    const auto& key = entry.first;
    const auto& more = other.tensor(key);
    put(key, has(key) ? tensor(key, more.sizes()).to(more.device()).add(more) : more);
  }
}

Record Record::with_each(const std::function<at::Tensor(const at::Tensor&)>& change) const {
  Record result;
  for (const auto& entry : values_) {
    result.put(entry.first, change(tensor(entry.first)));
  }
  return result;
}

std::optional<std::string> Record::first_difference(const Record& other) const {
  const auto same_value = []<typename A, typename B>(const A& a, const B& b) {
    if constexpr (!std::is_same_v<A, B>) {
      return false;
    } else if constexpr (std::is_same_v<A, at::Tensor>) {
      return a.dtype() == b.dtype() && a.equal(b);
    } else {
      return a == b;
    }
  };
  const auto [mine, theirs] = std::ranges::mismatch(values_, other.values_, [&](const auto& a, const auto& b) {
    return a.first == b.first && std::visit(same_value, a.second, b.second);
  });
  if (mine == values_.end()) {
    return theirs == other.values_.end() ? std::nullopt : std::optional(theirs->first);
  }
  return theirs == other.values_.end() ? mine->first : std::min(mine->first, theirs->first);
}

}  // namespace laplace::detail
